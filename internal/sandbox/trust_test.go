package sandbox_test

import (
	"encoding/json"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"sallyport/api"
	"sallyport/internal/agentproto"
	"sallyport/internal/allowlist"
	"sallyport/internal/backend"
	"sallyport/internal/config"
	et "sallyport/internal/egress/egresstest"
	"sallyport/internal/runtime/catalog"
	"sallyport/internal/sandbox/sandboxtest"
	"sallyport/internal/secret"
	"sallyport/internal/spec"
	"sallyport/internal/store"
	"sallyport/internal/template"
)

// keyed is a world whose clients' sandboxes have a secret.
type keyed struct {
	*sandboxtest.World
	secrets atomic.Pointer[[]secret.Secret]
	trusted atomic.Pointer[agentproto.Trust] // what an agent was last given
}

func newKeyed(t *testing.T, warm int) *keyed {
	t.Parallel()
	k := new(keyed)
	k.set("first-value", "a.test")
	k.World = sandboxtest.New(t, func(o *backend.Options) {
		o.Runtimes[catalog.Docker].(*sandboxtest.Runtime).Serve(func(*sandboxtest.Instance, uint16) http.Handler {
			return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				var trust agentproto.Trust
				if json.NewDecoder(r.Body).Decode(&trust) == nil {
					k.trusted.Store(&trust)
				}
				w.WriteHeader(http.StatusNoContent)
			})
		})
		plain := o.Pool.Template
		o.Pool.Capacity.WarmPool, o.Pool.Template = warm, func(choice template.Choice) (spec.Spec, error) {
			wanted, err := plain(choice)
			wanted.Config.Secrets = *k.secrets.Load()
			return wanted, err
		}
	})
	return k
}

func (k *keyed) set(value, host string) []secret.Secret {
	v, _ := secret.NewValue(value) // the empty one is unknown
	rule, _ := allowlist.ParseRule(host)
	secrets := []secret.Secret{{Env: "KEY", Value: v, Hosts: []allowlist.Rule{rule}}}
	k.secrets.Store(&secrets)
	return secrets
}

func awaitValue(t *testing.T, i *sandboxtest.Instance, want string) {
	t.Helper()
	et.Eventually(t, "the sidecar has "+want, func() bool {
		s := i.Sidecar()
		return s != nil && s.Proxy.Values()["KEY"].Reveal() == want
	})
}

func TestValuePassesBetweenLauncherAndSidecar(t *testing.T) {
	k := newKeyed(t, 0)
	wanted := k.Spec()
	wanted.Config.Secrets = *k.secrets.Load()
	i := k.Create("a", wanted)
	given := *k.trusted.Load()
	k.Open()
	k.AwaitState("a", api.StateRunning)
	i.KillSidecar()
	awaitValue(t, i, "first-value")

	for _, step := range [][2]string{{"", "first-value"}, {"second-value", "second-value"}} {
		if _, err := k.Get("a").Reload(config.Policy{Network: wanted.Config.Network, Secrets: k.set(step[0], "b.test")}, "", tester); err != nil {
			t.Fatal(err)
		}
		i.KillSidecar()
		awaitValue(t, i, step[1])
	}
	now := k.trusted.Load()
	if now.Env[0] != given.Env[0] || !strings.HasPrefix(now.Certificates, given.Certificates) || strings.Count(now.Certificates, "-----BEGIN") != 2 {
		t.Errorf("the agent was given %v, and then %v", given, now)
	}
	a := k.Get("a")
	if shown, _ := json.Marshal([]any{a.Network(), a.Stored().Spec, a.Info(), now}); strings.Contains(string(shown), "-value") || strings.Contains(string(shown), `"key"`) {
		t.Errorf("a value or a key is in %s", shown)
	}
}

func TestClientsSandboxFollowsTheDaemonsSecrets(t *testing.T) {
	k := newKeyed(t, 1)
	et.Eventually(t, "there is a warm sandbox", func() bool { return k.Pool.Warm() == 1 })
	warm := k.Runtime.Instances()[0]
	wanted, _ := k.Pool.SpecFor("ci")
	s, _, err := k.Pool.Claim(t.Context(), "a", wanted)
	if err != nil || s.Instance() != warm.Name {
		t.Fatalf("got %v, want the warm sandbox", err)
	}
	awaitValue(t, warm, "first-value")

	k.set("second-value", "b.test")
	k.Open()
	awaitValue(t, warm, "second-value")
}

func TestPlaceholderFollowsThePrefixAndKeepsItsCore(t *testing.T) {
	k := newKeyed(t, 0)
	wanted := k.Spec()
	wanted.Config.Secrets = *k.secrets.Load()
	k.Create("a", wanted)
	core := strings.TrimPrefix(k.trusted.Load().Env[0], "KEY=")
	for _, step := range []struct{ value, given, want string }{
		{"xoxb-0123456789", "", "xoxb-"}, {"", "", "xoxb-"}, {"", "acme_", "acme_"}, {"xoxb-9876543210", "", "xoxb-"}, {"plain-value", "", ""},
	} {
		secrets := k.set(step.value, "a.test")
		secrets[0].Prefix = step.given
		if _, err := k.Get("a").Reload(config.Policy{Network: wanted.Config.Network, Secrets: secrets}, "", tester); err != nil {
			t.Fatal(err)
		}
		if got := k.trusted.Load().Env[0]; got != "KEY="+step.want+core {
			t.Errorf("after %v the agent has %s", step, got)
		}
	}
	if got := k.Get("a").Stored().Prefixes["KEY"]; !slices.Equal(got, []string{"acme_", "xoxb-", ""}) {
		t.Errorf("the prefixes that still work are %q", got)
	}
}

func TestPlaceholderOfTheFirstReleaseGetsOnlyAPrefixThatIsAskedFor(t *testing.T) {
	k := newKeyed(t, 0)
	wanted := k.Spec()
	wanted.Config.Secrets = k.set("xoxb-0123456789", "a.test")
	k.Create("a", wanted)
	a := k.Get("a")
	err := a.Update(store.Change{}, func(stored *store.Sandbox) error {
		stored.Prefixes = nil
		return nil
	})
	for _, prefix := range []string{"", "xoxb-"} {
		secrets := k.set("xoxb-0123456789", "a.test")
		secrets[0].Prefix = prefix
		_, reloadErr := a.Reload(config.Policy{Network: wanted.Config.Network, Secrets: secrets}, "", tester)
		if got := k.trusted.Load().Env[0]; err != nil || reloadErr != nil || got != "KEY="+prefix+a.Stored().Placeholders["KEY"] {
			t.Errorf("with the prefix %q the agent has %s (%v, %v)", prefix, got, err, reloadErr)
		}
	}
}
