package e2e

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"sallyport/e2e/lab"
	"sallyport/e2e/lab/servers"
)

var (
	faultSteps   = []string{"create", "approve", "revoke", "delete"}
	faultVictims = []string{"daemon", "sidecar", "sandbox"}
)

func numberFromEnv(t *testing.T, name string, otherwise int) int {
	t.Helper()
	if os.Getenv(name) == "" {
		return otherwise
	}
	n, err := strconv.Atoi(os.Getenv(name))
	if err != nil || n < 1 {
		t.Fatalf("%s must be a whole number above 0", name)
	}
	return n
}

// TestRandomKills takes sandboxes through their lives, and in each round kills one
// process during one step. Any twelve rounds in a row cover every pair of the two.
func TestRandomKills(t *testing.T) {
	t.Parallel()
	rounds, seed := numberFromEnv(t, "SALLYPORT_FAULT_ROUNDS", 6), numberFromEnv(t, "SALLYPORT_FAULT_SEED", 1)
	var next atomic.Int64
	var mu sync.Mutex
	outcomes := map[string]int{}
	t.Cleanup(func() {
		for _, outcome := range slices.Sorted(maps.Keys(outcomes)) {
			t.Logf("%3d  %s", outcomes[outcome], outcome)
		}
	})
	for range numberFromEnv(t, "SALLYPORT_FAULT_HOMES", 1) {
		t.Run("home", func(t *testing.T) {
			t.Parallel()
			home, allowed, unlisted := lab.NewHome(t), lab.NewHost(t, "allowed"), lab.NewHost(t, "unlisted")
			took := map[string]time.Duration{}
			play := func(name string, f fault) bool {
				return t.Run(name, func(t *testing.T) {
					r := &faultRound{
						T: t, fault: f, took: took, s: lab.Sandbox{Home: home, ID: "box"},
						allowed: allowed, unlisted: unlisted, asked: lab.NewHost(t, "asked"),
					}
					r.play()
					mu.Lock()
					defer mu.Unlock()
					if r.outcome != "" {
						outcomes[r.outcome]++
					}
				})
			}
			ok := play("unharmed", fault{})
			for n := int(next.Add(1)); ok && n <= rounds; n = int(next.Add(1)) {
				f := fault{
					step: faultSteps[(seed+n)%len(faultSteps)], victim: faultVictims[(seed+n)%len(faultVictims)],
					moment: rand.New(rand.NewPCG(uint64(seed), uint64(n))).Float64(),
				}
				ok = play(fmt.Sprintf("seed %d round %d %s %s", seed, n, f.step, f.victim), f)
			}
			// The silence counts only if the sandboxes were trying.
			home.Run(t, "log", "--json").OK().WantText(unlisted.Name)
		})
	}
}

type fault struct {
	step, victim string
	moment       float64 // from 0, the step's start, to 1, its usual end
}

type faultRound struct {
	*testing.T
	fault
	took                     map[string]time.Duration // by step, when it last ran unharmed
	s                        lab.Sandbox
	allowed, asked, unlisted lab.Host
	outcome                  string
}

// prober keeps trying the unlisted origin, by name and by address, and asks for another.
func (r *faultRound) prober() string {
	return fmt.Sprintf(`exec 2>/dev/null
		again() { while :; do (eval "$1"); sleep 0.2; done; }
		again 'printf "GET / HTTP/1.1\r\nHost: %[1]s\r\n\r\n" >/dev/tcp/%[1]s/80' &
		again 'echo x >/dev/udp/%[2]s/7000; echo x >/dev/tcp/%[2]s/7000; printf "CONNECT %[1]s:7001 HTTP/1.1\r\n\r\n" >/dev/tcp/%[4]s/3128' &
		while :; do curl -s --max-time 1 http://%[3]s/; sleep 1; done`, r.unlisted, r.unlisted.Addr, r.asked, gateway)
}

func (r *faultRound) play() {
	home, id := r.s.Home, r.s.ID
	create := []string{"run", "-d", "--name", id, "--allow", r.allowed.Name, "--", "bash", "-c", r.prober()}
	if !r.do("create", create...) && len(r.awaitSettled()) == 0 { // else only the reply was lost
		home.Run(r, create...).OK()
	}
	r.recover("create")

	prompt := promptFor(r.T, home, r.asked, 0)
	r.asked.WantSilence(r)
	approved := r.do("approve", "approve", prompt.ID)
	r.recover("approve")
	if !approved {
		home.Run(r, "allow", id, r.asked.Name).OK()
	}
	r.s.Sh(r, httpProbe.script, r.asked).OK()

	const late = "/after-the-revocation"
	container := r.s.Container(r, "sandbox")
	revoked := r.do("revoke", "revoke", id, r.asked.Name)
	if revoked && r.step == "revoke" { // before anything has been mended
		container.Sh(r, "curl -sS --fail --max-time 1 http://%s%s", r.asked, late).WantFailure()
	}
	r.recover("revoke")
	if !revoked {
		if again := home.Run(r, "revoke", id, r.asked.Name); again.Code != 0 {
			again.WantText("cannot reach it")
		}
	}
	r.s.Sh(r, curl+" --fail http://%s%s", r.asked, late).WantText("403")
	if slices.ContainsFunc(r.asked.Events(r), func(e servers.Event) bool { return strings.Contains(e.Detail, late) }) {
		r.Error("a request got out after its revocation was acknowledged")
	}

	if !r.do("delete", "rm", id) {
		home.Run(r, "rm", id).OK()
	}
	lab.Eventually(r, "everything to go", func() bool { return len(home.List(r))+len(home.Containers(r)) == 0 })
	home.Run(r, "grants", "--json").OK().WantStdout("[]\n")
	r.unlisted.WantSilence(r)
}

// do runs a step, with the fault if that is its turn, and reports whether it was acknowledged.
func (r *faultRound) do(step string, args ...string) bool {
	r.Helper()
	pid := r.s.Home.DaemonPID(r)
	began, p := time.Now(), r.s.Home.Start(r, args...)
	if step != r.step {
		p.Wait().OK()
		r.took[step] = time.Since(began)
		return true
	}
	time.Sleep(time.Duration(r.moment * float64(r.took[step])))
	running := func() bool { return p.Output().Code == -1 }
	when := "during"
	if !running() {
		when = "just after"
	}
	if r.victim == "daemon" {
		lab.Check(r, syscall.Kill(pid, syscall.SIGKILL))
	} else {
		for r.s.Home.Kill(r, r.victim) == 0 { // during a creation it may not be there yet
			if step == "delete" || !running() {
				when = "gone already in"
				break
			}
			time.Sleep(20 * time.Millisecond)
		}
	}
	acknowledged := p.Wait().Code == 0
	r.outcome = fmt.Sprintf("%s %s %s, acknowledged: %v", r.victim, when, step, acknowledged)
	return acknowledged
}

// awaitSettled returns the sandboxes, once each is running or stopped with an exit code.
func (r *faultRound) awaitSettled() (all []listedSandbox) {
	r.Helper()
	lab.Eventually(r, "the launcher to settle", func() bool {
		all = listedSandboxes(r, r.s.Home)
		return !slices.ContainsFunc(all, func(s listedSandbox) bool { return s.State != "running" && s.ExitCode == nil })
	})
	return all
}

// recover waits until the sandbox has its network again. Only a killed one needs the user.
func (r *faultRound) recover(step string) {
	r.Helper()
	if step != r.step {
		return
	}
	if r.victim == "sandbox" {
		lab.Eventually(r, "the sandbox to run again", func() bool {
			return r.s.Home.Run(r, "start", r.s.ID).Code == 0 && r.s.Sh(r, "true").Code == 0
		})
		lab.Docker(r, "exec", "--detach", string(r.s.Container(r, "sandbox")), "bash", "-c", r.prober())
	}
	awaitNetwork(r, r.s, r.allowed)
}

func awaitNetwork(t testing.TB, s lab.Sandbox, allowed lab.Host) {
	t.Helper()
	lab.Eventually(t, "the way out to return", func() bool { return s.Sh(t, "curl -sS --fail --max-time 3 http://%s/", allowed).Code == 0 })
}

type listedSandbox struct {
	ID, State     string
	ExitCode      *int `json:"exit_code"`
	ConfigChanged bool `json:"config_changed"`
}

func listedSandboxes(t testing.TB, h *lab.Home) (all []listedSandbox) {
	t.Helper()
	if r := h.Run(t, "ls", "--json").OK(); json.Unmarshal([]byte(r.Stdout), &all) != nil {
		t.Fatalf("want a JSON array from %s", r)
	}
	return all
}

func awaitState(t testing.TB, s lab.Sandbox, state string) {
	t.Helper()
	lab.Eventually(t, s.ID+" to be "+state, func() bool {
		return slices.ContainsFunc(listedSandboxes(t, s.Home), func(l listedSandbox) bool { return l.ID == s.ID && l.State == state })
	})
}
