//go:build linux

package cluster_test

import (
	"bufio"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"sallyport/e2e/lab"
	"sallyport/e2e/lab/cluster"
)

// stamper sends the time, ten times a second, to each host: on one long connection, and on new ones.
const stamper = `
for host; do
	for ((n = 1; ; n++)); do echo "$n $(date +%s%N)"; sleep 0.1; done | curl -s -H Expect: -T - "https://$host/open" &
	while sleep 0.1; do curl -s -m 5 -d "0 $(date +%s%N)" "https://$host/new"; done &
done
sleep infinity`

// stamps is what has reached one host. The times are the sender's, so no delay on the way can fail a test.
type stamps struct {
	mu     sync.Mutex
	latest map[string]time.Time // by path
	lines  int                  // of the long connection
	missed bool
}

func (s *stamps) ServeHTTP(_ http.ResponseWriter, r *http.Request) {
	for lines := bufio.NewScanner(r.Body); lines.Scan(); {
		var number int
		var nanos int64
		if _, err := fmt.Sscan(lines.Text(), &number, &nanos); err != nil {
			return
		}
		s.mu.Lock()
		if sent := time.Unix(0, nanos); sent.After(s.latest[r.URL.Path]) {
			s.latest[r.URL.Path] = sent
		}
		if number > 0 {
			s.lines++
			s.missed = s.missed || number != s.lines
		}
		s.mu.Unlock()
	}
}

// sentAfter returns the paths on which something has arrived that was sent after t.
func (s *stamps) sentAfter(t time.Time) []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.DeleteFunc([]string{"/open", "/new"}, func(path string) bool { return !s.latest[path].After(t) })
}

func TestRevocationIsNotOutrunOnANodeThatIsCutOff(t *testing.T) {
	node := cluster.Nodes[1]
	toKept, toRevoked := &stamps{latest: map[string]time.Time{}}, &stamps{latest: map[string]time.Time{}}
	kept, revoked := lab.Serve(t, lab.Unique("kept")+".test", toKept), lab.Serve(t, lab.Unique("revoked")+".test", toRevoked)
	home := cluster.NewHome(t, cluster.OnNode(node), lab.Set("launcher.kubernetes.policy_lease", "5s"),
		lab.Set("sandbox.kubernetes.pod_template.spec.tolerations", []map[string]string{{"operator": "Exists"}}))
	home.Run(t, "run", "-d", "--name", "box", "--allow", kept.Name, "--allow", revoked.Name, "--", "bash", "-c", stamper, "stamper", kept.Name, revoked.Name).OK()
	lab.Eventually(t, "both hosts to be reached both ways", func() bool {
		return len(toKept.sentAfter(time.Time{}))+len(toRevoked.sentAfter(time.Time{})) == 4
	})

	node.Cut(t)
	result := home.Run(t, "revoke", "box", revoked.Name)
	holds := time.Now()
	if result.Code != 0 {
		promise, err := time.Parse(time.RFC3339, regexp.MustCompile(`\d{4}-\S+Z`).FindString(result.Stderr))
		if holds = promise; err != nil {
			t.Fatalf("it does not say when the revocation holds: %s", result)
		}
	}
	node.Run(t, "curl", "-fsS", "--noproxy", "*", "http://"+lab.NewHost(t, "control").Addr.String()).OK().WantText("hello from")
	lab.Eventually(t, "the sandbox to have had time to try", func() bool { return time.Since(holds) > time.Second })
	if paths := toKept.sentAfter(holds); len(paths) > 0 {
		t.Errorf("with no lease, %q got out", paths)
	}

	node.Mend(t)
	mended := time.Now()
	lab.Eventually(t, "the long connection to go on, and new ones to pass", func() bool { return len(toKept.sentAfter(mended)) == 2 })
	if paths := toRevoked.sentAfter(holds); len(paths) > 0 {
		t.Errorf("%q outran the revocation, after: %s", paths, result)
	}
	toKept.mu.Lock()
	defer toKept.mu.Unlock()
	if toKept.missed {
		t.Error("the connection that stood still has lost bytes")
	}
	lab.Eventually(t, "the refusals to be in the log", func() bool {
		return strings.Contains(home.Run(t, "log", "--json", "-n", "1000").OK().Stdout, `"policy_lapsed"`)
	})
}
