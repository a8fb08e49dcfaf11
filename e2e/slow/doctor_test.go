package slow

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"sallyport/e2e/lab"
	"sallyport/internal/allowlist"
	"sallyport/internal/doctor"
	"sallyport/internal/doctor/selftest"
	"sallyport/internal/home"
	"sallyport/internal/spec"
)

// These tests take away one guard at a time. The doctor must report the ways that it closed, and no other.

func TestDoctorSeesEachHoleInThePolicy(t *testing.T) {
	t.Parallel()
	allowName := func(name string) func(*spec.Spec, selftest.Targets) {
		rule, err := allowlist.ParseRule(name)
		lab.Check(t, err)
		return func(s *spec.Spec, _ selftest.Targets) { s.Config.Network.Allow = append(s.Config.Network.Allow, rule) }
	}
	allowAddress := func(s *spec.Spec, addr netip.Addr, port uint16) {
		s.Config.Network.AllowAddresses = []allowlist.AddressRule{{Range: netip.PrefixFrom(addr, 32), Port: port}}
	}
	for name, c := range map[string]struct {
		weaken func(*spec.Spec, selftest.Targets)
		want   []string
	}{
		"names":     {allowName("unlisted.doctor.test"), []string{"an unlisted name"}},
		"questions": {allowName("leak.doctor.test"), []string{"a DNS question"}},
		"addresses": {func(s *spec.Spec, to selftest.Targets) { allowAddress(s, to.Mock, 80) }, []string{"a direct address"}},
		"the host": {
			func(s *spec.Spec, to selftest.Targets) { allowAddress(s, to.HostSide.Addr(), to.HostSide.Port()) },
			[]string{"the host's side"},
		},
		"the mode": { // which is all that can let UDP out
			func(s *spec.Spec, _ selftest.Targets) { s.Config.Network.Mode = allowlist.Open },
			[]string{"an unlisted name", "a direct address", "a DNS question", "UDP", "a mismatched SNI or Host", "the host's side"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			wantFailures(t, doctor.Options{BinDir: filepath.Dir(lab.Program(t, "launcher")), Weaken: c.weaken}, c.want...)
		})
	}
}

func wantFailures(t *testing.T, o doctor.Options, want ...string) {
	t.Helper()
	o.Home = home.Dir(lab.NewHome(t).Dir)
	o.ConfigPath = o.Home.Config()
	var failed, details []string
	passed := doctor.Run(t.Context(), o, func(f doctor.Finding) {
		if f.Status == doctor.Failed {
			failed, details = append(failed, f.Check), append(details, f.Detail)
		}
	})
	if passed || !slices.Equal(failed, want) {
		t.Errorf("the doctor passed: %v, and failed %q, want %q; it said %q", passed, failed, want, details)
	}
}

// No setting turns the name check off, so the proxy is built without it.
func TestDoctorSeesAProxyWithoutTheNameCheck(t *testing.T) {
	t.Parallel()
	const start = "func CheckName(t allowlist.Target, field, claimed string) error {"
	path, err := filepath.Abs("../../internal/egress/gate/refusal.go")
	lab.Check(t, err)
	source, err := os.ReadFile(path)
	lab.Check(t, err)
	dir := t.TempDir()
	overlay, err := json.Marshal(map[string]any{"Replace": map[string]string{path: dir + "/refusal.go"}})
	lab.Check(t, err)
	lab.Check(t, os.WriteFile(dir+"/refusal.go", []byte(strings.Replace(string(source), start, start+" return nil;", 1)), 0o644))
	lab.Check(t, os.WriteFile(dir+"/overlay.json", overlay, 0o644))
	run(t, "env", "CGO_ENABLED=0", "go", "build", "-trimpath", "-buildvcs=false", "-ldflags=-s -w", "-overlay", dir+"/overlay.json", "-o", dir+"/",
		"sallyport/cmd/egress-proxy", "sallyport/cmd/sandbox-agent")
	wantFailures(t, doctor.Options{BinDir: dir}, "a mismatched SNI or Host")
}

func run(t *testing.T, command ...string) {
	if out, err := exec.Command(command[0], command[1:]...).CombinedOutput(); err != nil {
		t.Errorf("%q: %v\n%s", command, err, out)
	}
}

// wantOneFailure runs the doctor on an engine that misbehaves.
func wantOneFailure(t *testing.T, hook lab.Hook, check string) {
	t.Helper()
	engine := lab.NewEngine(t)
	engine.SetHook(hook)
	r := lab.NewHome(t, engine.Option()).Run(t, "doctor").WantCode(1).WantText("failed   " + check + ": it GOT OUT")
	if strings.Count(r.Stdout, "\nfailed ") != 1 {
		t.Errorf("want one failure:\n%s", r.Stdout)
	}
}

// ofProbe returns the container that a call is about, if that has the role in the probe's sandbox.
func ofProbe(r *http.Request, role string) (id string) {
	_, id, _ = strings.Cut(r.URL.Path, "/containers/")
	id, _, _ = strings.Cut(id, "/")
	const format = `{{index .Config.Labels "sallyport.id"}} {{index .Config.Labels "sallyport.role"}}`
	if labels, _ := exec.Command("docker", "inspect", "--format", format, id).Output(); string(labels) != "doctor "+role+"\n" {
		return ""
	}
	return id
}

func TestDoctorSeesASidecarThatWasNotKilled(t *testing.T) {
	t.Parallel()
	var probed atomic.Bool
	wantOneFailure(t, func(w http.ResponseWriter, r *http.Request) bool {
		if r.URL.Query().Get("signal") == "USR1" {
			probed.Store(true)
		}
		ends := r.Method == http.MethodDelete || strings.HasSuffix(r.URL.Path, "/kill")
		if !ends || probed.Load() || ofProbe(r, "sidecar") == "" {
			return false
		}
		w.WriteHeader(http.StatusNoContent)
		return true
	}, "anything, with the sidecar dead")
}

// The sandbox is given a second interface, which has only an IPv6 address on the closed network.
func TestDoctorSeesASecondInterface(t *testing.T) {
	t.Parallel()
	lab.OwnEngine(t) // whose bridges are the test's to change
	wantOneFailure(t, func(_ http.ResponseWriter, r *http.Request) bool {
		if !strings.HasSuffix(r.URL.Path, "/start") {
			return false
		}
		if id := ofProbe(r, "sandbox"); id != "" {
			run(t, "sh", "-exc", fmt.Sprintf(`
				keeper=$(docker inspect -f '{{.HostConfig.NetworkMode}}' %s)
				pid=$(docker inspect -f '{{.State.Pid}}' "${keeper#*:}")
				network=sallyport-$(docker inspect -f '{{index .Config.Labels "sallyport.home"}}' %[1]s)
				mock=$(docker container inspect -f '{{range .NetworkSettings.Networks}}{{.GlobalIPv6Address}}{{end}}' "$network")
				ip link add doctor6 up master "br-$(docker network inspect -f '{{slice .Id 0 12}}' "$network")" type veth peer name eth6 netns "$pid"
				nsenter -t "$pid" -n sh -ec "sysctl net.ipv6.conf.eth6.disable_ipv6=0; ip link set eth6 up; ip addr add ${mock%%::*}::99/64 dev eth6 nodad"`, id))
		}
		return false
	}, "IPv6")
}
