package docker

import (
	"fmt"
	"regexp"
	"testing"
	"time"
)

// agentPlace returns the directory in which the sandbox has its agent, which must be a random one.
func (r *rig) agentPlace() string {
	return regexp.MustCompile(`^/\.sandbox-agent-[a-z2-7]{26}`).FindString(r.created[sandboxName].Entrypoint[0])
}

func TestBuiltImagesDoNotPileUp(t *testing.T) {
	now := time.Now()
	all := []builtImage{
		{"ours-" + replacedMark + "a", now}, {"theirs-" + replacedMark + "a", now},
		{"theirs-stale", now.Add(-keepBuiltFor - time.Hour)}, {"theirs-older", now.Add(-keepBuiltFor + time.Hour)},
	}
	for age := maxBuilt + 1; age > 0; age-- {
		all = append(all, builtImage{fmt.Sprint("ours-", age), now.Add(-time.Duration(age) * time.Hour)})
	}
	equal(t, "removed", outOfUse(all, "ours-", now), []string{"ours-old-a", "ours-21", "theirs-stale"})
}
