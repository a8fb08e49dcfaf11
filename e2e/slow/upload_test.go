package slow

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"sallyport/api"
	"sallyport/e2e/lab"
	"sallyport/e2e/lab/servers"
)

const mib = 1 << 20

// newSink returns a host that counts the bytes of every request's body.
func newSink(t *testing.T) (lab.Host, *atomic.Int64) {
	got := new(atomic.Int64)
	return lab.Serve(t, lab.Unique("sink")+".test", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, servers.Digest(io.TeeReader(r.Body, counter{got})))
	})), got
}

type counter struct{ *atomic.Int64 }

func (c counter) Write(p []byte) (int, error) {
	c.Add(int64(len(p)))
	return len(p), nil
}

func wantBetween(t *testing.T, what string, got, least, most int64) {
	t.Helper()
	if got < least || got > most {
		t.Errorf("%s is %d, want %d to %d", what, got, least, most)
	}
}

func uploadPrompts(t *testing.T, h *lab.Home) (prompts []api.Prompt) {
	t.Helper()
	lab.Check(t, json.Unmarshal([]byte(h.Run(t, "prompts", "--json").OK().Stdout), &prompts))
	return prompts
}

// awaitUploadPrompt waits until the only prompt is about that limit, and holds so many connections.
func awaitUploadPrompt(t *testing.T, h *lab.Home, limit int64, waiting int) (p api.Prompt) {
	t.Helper()
	lab.Eventually(t, fmt.Sprintf("a prompt at %d bytes that holds %d", limit, waiting), func() bool {
		prompts := uploadPrompts(t, h)
		if len(prompts) > 1 {
			t.Fatalf("there are %d prompts: %+v", len(prompts), prompts)
		}
		if len(prompts) == 0 {
			return false
		}
		p = prompts[0]
		return p.Kind == api.PromptUpload && p.Upload.Limit == limit && p.Waiting == waiting
	})
	return p
}

func attendedHome(t *testing.T, options ...lab.Option) (*lab.Home, *lab.Process) {
	home := lab.NewHome(t, append(options, lab.Set("sandbox.network.approval_timeout", 600))...)
	watch := home.Start(t, "watch", "--json")
	watch.AwaitStderr("watching for prompts")
	return home, watch
}

func TestUploadIsPausedApprovedAndArrivesWhole(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		curl      string
		inspected bool
	}{
		"a tunnel": {"https", false}, "plain HTTP": {"http", false},
		"inspected HTTP 1": {"--http1.1 https", true}, "inspected HTTP 2": {"--http2 https", true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			const size, limit = 50_000_000, 20 * mib
			host, got := newSink(t)
			free := lab.NewHost(t, "free")
			home, watch := attendedHome(t, lab.Env("TOKEN=a-value-for-the-test"), lab.TrustOrigins(t),
				lab.Set("sandbox.network.upload_limits", []map[string]string{{"host": free.Name, "limit": "none"}}))
			flags := []string{"--allow", host.Name, "--allow", free.Name, "--upload-limit", "20m"}
			if c.inspected {
				flags = append(flags, "--secret", "TOKEN@"+host.Name)
			}
			s := home.NewSandbox(t, flags...)
			s.Sh(t, "curl -sSf -o /tmp/f https://%s/noise/%d", free, size).OK()
			upload := home.Start(t, "exec", s.ID, "--", "sh", "-c", fmt.Sprintf("curl -sSf -T /tmp/f %s://%s/", c.curl, host))

			for _, ceiling := range []int64{limit, 2 * limit} {
				p := awaitUploadPrompt(t, home, ceiling, 1)
				watch.Await(p.ID)
				if u := p.Upload; p.Host != host.Name || u.Sent != ceiling || u.HostSent != ceiling || u.More != limit || u.Rate <= 0 {
					t.Errorf("the prompt is about %s, with %+v", p.Host, u)
				}
				s.Sh(t, "head -c 3000000 /tmp/f | curl -sSf -T - https://%s/digest", free).OK().WantText("3000000 ")
				wantBetween(t, "what has arrived", got.Load(), ceiling-2*mib, ceiling)
				home.Run(t, "approve", p.ID).OK()
			}
			upload.Wait().OK().WantStdout(servers.Digest(servers.Noise(size)))
			home.Run(t, "report", s.ID).OK().WantText(host.Name+": 20MiB more upload", "by admin via the command line", "answers added 41.9MB")
			if grants := home.Run(t, "grants", "--json").OK().Stdout; strings.Contains(grants, host.Name) {
				t.Errorf("the answers left a grant: %s", grants)
			}
		})
	}
}

func TestHundredConnectionsShareOneUploadLimit(t *testing.T) {
	t.Parallel()
	const limit = 4 * mib
	host, got := newSink(t)
	home, _ := attendedHome(t)
	s := home.NewSandbox(t, "--allow", "*."+host.Name, "--upload-limit", "4m")
	// Each upload is larger than the limit, so none ends before it.
	uploads := home.Start(t, "exec", s.ID, "--", "sh", "-c", fmt.Sprintf(
		"truncate -s 5M /tmp/f; curl -s -Z --parallel-immediate --parallel-max 100 -H Expect: -o /dev/null -w '%%{http_code}\n' -T /tmp/f 'http://n[1-100].%s/'", host))
	p := awaitUploadPrompt(t, home, limit, 100)
	wantBetween(t, "what has arrived", got.Load(), 1, limit)

	home.Run(t, "deny", p.ID).OK()
	if out := uploads.Wait().Stdout; strings.Contains(out, "200\n") {
		t.Errorf("an upload went through after the no: %s", out)
	}
	s.Sh(t, "for i in 1 2 3; do curl -s -d x http://again.%s/; done; dig +tries=1 TXT hidden.%[1]s", host).WantText("upload_denied", "said no", "SERVFAIL")
	if prompts := uploadPrompts(t, home); len(prompts) > 0 {
		t.Errorf("retries after the no raised %+v", prompts)
	}
	wantBetween(t, "what has arrived", got.Load(), 1, limit)
	for _, e := range host.Events(t) {
		if strings.Contains(e.Detail, "again.") || strings.Contains(e.Detail, "hidden.") {
			t.Errorf("past the limit, this got out: %s", e)
		}
	}
}

func TestNewSidecarAndRestartsKeepTheUploadLimit(t *testing.T) {
	t.Parallel()
	const limit, slice = 16 * mib, mib
	host, got := newSink(t)
	home := lab.NewHome(t, lab.Set("sandbox.network.upload_limit", "16m"))
	s := home.NewSandbox(t, "--allow", host.Name)
	const upload = "truncate -s %s /tmp/f && curl -sSf -T /tmp/f https://%s/"
	replaced := func(old lab.Container) {
		lab.Eventually(t, "a new sidecar", func() bool { return s.Container(t, "sidecar") != old && s.Sh(t, "true").Code == 0 })
	}
	for _, happen := range []func(){
		func() {
			old := s.Container(t, "sidecar")
			home.Kill(t, "sidecar")
			replaced(old)
		},
		func() {
			old := s.Container(t, "sidecar")
			home.KillDaemon(t)
			home.Kill(t, "sidecar")
			home.List(t)
			replaced(old)
		},
		func() { home.Run(t, "stop").OK() },
		func() {
			home.Kill(t, "sandbox")
			lab.Eventually(t, "it has stopped", func() bool { return len(home.Containers(t, "status=running", "label=sallyport.role=sidecar")) == 0 })
			home.Run(t, "start", s.ID).OK()
		},
		func() { home.Run(t, "reload", s.ID).OK() },
	} {
		s.Sh(t, upload, "2M", host).OK()
		happen()
	}
	s.Sh(t, upload, "16M", host).WantFailure()
	wantBetween(t, "what has arrived", got.Load(), limit-3*slice, limit)
	home.Run(t, "log", s.ID, "--verdict", "deny").OK().WantText("upload_unanswered", "16MiB, is used up")

	home.WriteConfig(t, "home/config.yaml", lab.Set("sandbox.network.upload_limit", "32m"))
	home.Run(t, "reload", s.ID).OK()
	s.Sh(t, upload, "8M", host).OK()
	s.Sh(t, upload, "16M", host).WantFailure()
}

func TestOpenModeUnderAnUploadLimitSendsNoPackets(t *testing.T) {
	t.Parallel()
	home := lab.NewHome(t)
	const udp = "echo packet | nc -u -w 1 %s %d"
	control, host := lab.NewHost(t, "control"), lab.NewHost(t, "limited")
	home.NewSandbox(t, "--mode", "open").Sh(t, udp, control.Addr, servers.EchoPort).WantText("packet")

	s := home.NewSandbox(t, "--mode", "open", "--upload-limit", "1m")
	s.Sh(t, udp, host.Addr, servers.EchoPort).WantStdout("")
	host.WantSilence(t)
	s.Sh(t, "curl -sSf https://%s/", host).OK().WantText("hello from")
	s.Sh(t, "truncate -s 2M /tmp/f && curl -sSf -T /tmp/f https://%s/digest", host).WantFailure()
}
