package conformance

import (
	"crypto/rand"
	"encoding/json"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"sallyport/e2e/lab"
	"sallyport/e2e/lab/servers"
)

// Features checks what a running sandbox offers. The subtests share one, since starting it takes longer than any of them.
func Features(t *testing.T, operator Operator) {
	ruled, limited := lab.NewHost(t, "ruled"), lab.NewHost(t, "limited")
	allowed, api, value := lab.NewHost(t, "allowed"), lab.NewHost(t, "api"), "sk-"+rand.Text()
	h := lab.NewHome(t, lab.Set("sandbox.network.upstream_ca", lab.CAFile(t)), lab.Env("KEY="+value),
		lab.Set("sandbox.network.requests", []map[string]any{{"host": ruled.Name, "methods": "GET", "paths": []string{"/headers"}}}),
		lab.Set("sandbox.network.upload_limits", []map[string]any{{"host": limited.Name, "limit": uploadLimit}}))
	s := h.NewSandbox(t, "--allow", allowed.Name, "--allow", api.Name, "--allow", ruled.Name, "--allow", limited.Name, "--secret", "KEY@"+api.Name)

	t.Run("confinement", func(t *testing.T) { checkConfinement(t, s, operator) })
	t.Run("names", func(t *testing.T) { checkNames(t, s, allowed) })
	t.Run("low ports and ping", func(t *testing.T) { checkSockets(t, s) })
	t.Run("request rules", func(t *testing.T) { checkRequestRules(t, s, ruled) })
	t.Run("upload limit", func(t *testing.T) { checkUploadLimit(t, s, limited) })
	t.Run("prompts", func(t *testing.T) { checkPrompts(t, s) })
	t.Run("streams", func(t *testing.T) { checkStreams(t, s) })
	t.Run("terminal", func(t *testing.T) { checkTerminal(t, s) })
	t.Run("files", func(t *testing.T) { checkFiles(t, s) })
	t.Run("forwards", func(t *testing.T) { checkForwards(t, s) })
	t.Run("secrets", func(t *testing.T) { checkSecret(t, s, operator, api, allowed, value) })
	t.Run("bodies both ways", func(t *testing.T) {
		const size = 512 << 10 // rootless Podman can be slow to upload, with or without a sidecar
		digest := servers.Digest(servers.Noise(size))
		for _, host := range []lab.Host{allowed, api} { // tunnelled, and inspected
			s.Sh(t, "%[1]s https://%[2]s/noise/%[3]d | %[1]s --data-binary @- https://%[2]s/digest", curl, host, size).WantStdout(digest)
		}
	})
	t.Run("log", func(t *testing.T) {
		checkLog(t, s, `"host":"`+allowed.Name+`".*"bytes_down":[1-9]`, `"host":"`+ruled.Name+`".*"verdict":"deny"`, `"host":"`+limited.Name+`".*"upload_unanswered"`)
	})
	h.Run(t, "rm", s.ID).OK()
	h.WantNothingLeft(t)
}

func checkConfinement(t *testing.T, s lab.Sandbox, operator Operator) {
	const chownDacOverrideFownerKillSetgidSetuid = "00000000000000eb"
	device := "eth0"
	if inPods(t) { // it has no other
		device = "lo"
	}
	s.Home.Run(t, "exec", "--user", "root", s.ID, "--", "bash", "-c", "grep Cap /proc/self/status; ip address add 198.19.255.250/32 dev "+device).
		WantFailure().WantText("CapBnd:\t"+chownDacOverrideFownerKillSetgidSetuid, "RTNETLINK answers")
	if gVisor := strings.Contains(s.Sh(t, "dmesg").Stdout, "gVisor"); gVisor != lab.On(t).GVisor {
		t.Errorf("the sandbox's kernel is gVisor: %v", gVisor)
	}
	for _, role := range []string{"keeper", "sidecar"} {
		status := operator.Status(t, s, role)
		for _, want := range []string{"CapPrm:\t0000000000000000", "CapEff:\t0000000000000000", "NoNewPrivs:\t1"} {
			if !strings.Contains(status, want) {
				t.Errorf("want %q in the %s's status:\n%s", want, role, status)
			}
		}
	}
}

func checkNames(t *testing.T, s lab.Sandbox, allowed lab.Host) {
	unlisted := lab.NewHost(t, "unlisted")
	s.Sh(t, "echo $HOSTNAME; uname -n; getent hosts $HOSTNAME localhost >/dev/null").OK().WantStdout(s.ID + "\n" + s.ID + "\n")
	for _, flags := range []string{"+notcp", "+tcp"} {
		s.Sh(t, "dig +short %s TXT %s", flags, allowed).OK().WantText(servers.TXT)
		s.Sh(t, "dig +short %s @%s TXT %s", flags, servers.Main, unlisted).OK().WantStdout("")
	}
	unlisted.WantSilence(t)
}

func checkSockets(t *testing.T, s lab.Sandbox) {
	const script = `from socket import *; socket().bind(("", 80)); socket(AF_INET, SOCK_DGRAM, IPPROTO_ICMP)`
	for _, user := range []string{"root", "1000:1000"} {
		s.Home.Run(t, "exec", "--user", user, s.ID, "--", "python3", "-c", script).OK()
	}
}

func checkPrompts(t *testing.T, s lab.Sandbox) {
	h, asked := s.Home, lab.NewHost(t, "asked")
	watch := h.Start(t, "watch", "--json")
	watch.AwaitStderr("watching for prompts")
	held := h.Start(t, "exec", s.ID, "--", "curl", "-sS", "https://"+asked.Name)
	watch.Await(asked.Name)
	asked.WantSilence(t)

	var prompts []struct{ ID, Host string }
	lab.Check(t, json.Unmarshal([]byte(h.Run(t, "prompts", "--json").OK().Stdout), &prompts))
	for _, p := range prompts {
		if p.Host == asked.Name {
			h.Run(t, "approve", p.ID).OK()
		}
	}
	held.Wait().OK().WantText("hello from")

	download := h.Start(t, "exec", s.ID, "--", "bash", "-c", "curl -sS -o /dev/null https://"+asked.Name+"/endless")
	asked.WantEvent(t, servers.HTTP, "/endless")
	h.Run(t, "revoke", s.ID, asked.Name).OK()
	download.Wait().WantFailure()
}

func checkStreams(t *testing.T, s lab.Sandbox) {
	data, err := io.ReadAll(servers.Noise(1 << 20))
	lab.Check(t, err)
	p := s.Home.Start(t, "exec", s.ID, "--", "bash", "-c", "cat; echo aside >/dev/stderr; exit 42")
	p.Send(string(data))
	if r := p.Wait(); r.Code != 42 || r.Stdout != string(data) || r.Stderr != "aside\n" {
		t.Errorf("got exit code %d, %d of %d bytes, and stderr %q", r.Code, len(r.Stdout), len(data), r.Stderr)
	}

	p = s.Home.Start(t, "exec", s.ID, "--", "bash", "-c", "echo ready; exec sleep 600")
	p.Await("ready")
	p.Signal(syscall.SIGTERM)
	p.WaitWithInputOpen().WantCode(128 + int(syscall.SIGTERM))
}

func checkTerminal(t *testing.T, s lab.Sandbox) {
	p := s.Home.StartOnTerminal(t, 30, 100, "exec", s.ID, "--", "bash", "-c",
		`stty size; read -r line; echo "got $line"; until [ "$(stty size)" = "40 120" ]; do sleep 0.1; done; echo resized; exec sleep 600`)
	p.Await("30 100")
	p.Send("typed\r")
	p.Await("got typed")
	p.Resize(40, 120)
	p.Await("resized")
	p.Send("\x03")
	p.Wait().WantCode(128 + int(syscall.SIGINT))
}

func checkFiles(t *testing.T, s lab.Sandbox) {
	h := s.Home
	h.Run(t, "cp", h.WriteFile(t, "file", "before\n"), s.ID+":/workspace/file").OK()
	h.Run(t, "snapshot", "save", s.ID, "saved").OK()
	s.Sh(t, "cd /workspace && echo after >>file && ln -s file link").OK()
	out := h.Mkdir(t, "out")
	h.Run(t, "cp", s.ID+":/workspace/.", out).OK()
	wantFile(t, filepath.Join(out, "link"), "before\nafter\n")
	h.Run(t, "snapshot", "restore", "saved", s.ID).OK()
	s.Sh(t, "cd /workspace; ls -A; cat file").WantStdout("file\nbefore\n")
}

func wantFile(t *testing.T, path, want string) {
	t.Helper()
	if got, err := os.ReadFile(path); string(got) != want {
		t.Errorf("%s has %q (%v), want %q", path, got, err, want)
	}
}

func checkForwards(t *testing.T, s lab.Sandbox) {
	s.Home.Start(t, "exec", s.ID, "--", "bash", "-c", "cd $(mktemp -d); echo served >page; exec python3 -um http.server -b 127.0.0.1 3000").Await("Serving")
	forward := s.Home.Start(t, "forward", s.ID, "0:3000")
	forward.Await("\n")
	reply, err := http.Get("http://" + strings.TrimSpace(forward.Output().Stdout) + "/page")
	lab.Check(t, err)
	defer reply.Body.Close()
	if page, err := io.ReadAll(reply.Body); string(page) != "served\n" {
		t.Errorf("the forwarded port gave %q (%v)", page, err)
	}
}

func checkSecret(t *testing.T, s lab.Sandbox, operator Operator, api, other lab.Host, value string) {
	proof := servers.Digest(strings.NewReader("Bearer " + value))
	s.Sh(t, sendKey, api).WantStdout(proof)
	if r := s.Sh(t, sendKey, other).OK(); r.Stdout == proof {
		t.Error("another host got the value")
	}
	seen := s.Sh(t, "env").WantText("KEY=sk-sallyport_").Stdout + operator.Describe(t, s)
	if strings.Contains(seen, value) {
		t.Error("the value is in the sandbox's environment, or known to what runs it")
	}
}

const sendKey = curl + ` -H "Authorization: Bearer $KEY" https://%s/authorization`
