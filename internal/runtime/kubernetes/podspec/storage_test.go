package podspec

import (
	"testing"

	"sallyport/internal/runtime"
)

func TestNoSubPathLiesWhereItsSandboxCanLeaveALink(t *testing.T) {
	for name, c := range map[string]struct {
		outer     runtime.Mount
		workspace runtime.PodWorkspace
		refused   bool
	}{
		"in a writable folder": {outer: runtime.Mount{Volume: "teams", SubPath: "red"}, refused: true},
		"in the workspace":     {outer: runtime.Mount{Volume: "other"}, workspace: runtime.PodWorkspace{Claim: "teams", SubPath: "red"}, refused: true},
		"in a read-only one":   {outer: runtime.Mount{Volume: "teams", SubPath: "red", ReadOnly: true}},
		"in the whole claim":   {outer: runtime.Mount{Volume: "teams"}},
		"the same folder":      {outer: runtime.Mount{Volume: "teams", SubPath: "red/docs"}},
		"a similar name":       {outer: runtime.Mount{Volume: "teams", SubPath: "re"}},
		"another claim":        {outer: runtime.Mount{Volume: "other", SubPath: "red"}},
	} {
		p := plainPlan()
		c.outer.ContainerPath = "/outer"
		p.Pod.Workspace, p.Mounts = c.workspace, []runtime.Mount{{Volume: "teams", SubPath: "red/docs", ContainerPath: "/docs", ReadOnly: true}, c.outer}
		if _, err := Build(p, Options{}); c.refused {
			wantError(t, name, err, "a folder that the sandbox can write")
		} else if err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
}
