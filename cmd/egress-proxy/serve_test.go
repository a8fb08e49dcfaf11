//go:build linux

package main

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	et "sallyport/internal/egress/egresstest"
	"sallyport/internal/record"
)

// binary is the program, built as it is shipped.
var binary string

func TestMain(m *testing.M) {
	dir, err := os.MkdirTemp("", "egress-proxy")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(dir)
	binary = filepath.Join(dir, "egress-proxy")
	build := exec.Command("go", "build", "-buildvcs=false", "-trimpath", "-o", binary, ".")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if out, err := build.CombinedOutput(); err != nil {
		panic(string(out))
	}
	m.Run()
}

// proxy is a running `egress-proxy serve`, for which every name is loopback.
type proxy struct {
	*testing.T
	cmd      *exec.Cmd
	file     string
	addr     netip.AddrPort
	dns      *et.DNS
	stdout   io.Closer
	records  *json.Decoder
	messages *bufio.Reader
}

func start(t *testing.T, listen string, env ...string) *proxy {
	p := &proxy{T: t, file: filepath.Join(t.TempDir(), "config.yaml"), dns: et.NewDNS(t, "127.0.0.1")}
	p.write("allow_domains: []")
	p.cmd = exec.Command(binary, "serve", "-c", p.file, "--listen", listen)
	p.cmd.Env = append([]string{}, env...)
	stdout, _ := p.cmd.StdoutPipe()
	stderr, _ := p.cmd.StderrPipe()
	if err := p.cmd.Start(); err != nil {
		t.Fatal(err)
	}
	watchdog := time.AfterFunc(2*et.Patience, func() { _ = p.cmd.Process.Kill() })
	t.Cleanup(func() {
		watchdog.Stop()
		_ = p.cmd.Process.Kill()
		_ = p.cmd.Wait()
	})
	p.stdout, p.records, p.messages = stdout, json.NewDecoder(stdout), bufio.NewReader(stderr)
	p.addr = netip.MustParseAddrPort(strings.Fields(p.await("listening on"))[3])
	return p
}

func (p *proxy) write(policy string) {
	yaml := fmt.Sprintf("sandbox: {network: {dns_servers: [%q], %s}}", p.dns.Addr, policy)
	if err := os.WriteFile(p.file, []byte(yaml), 0o600); err != nil {
		p.Fatal(err)
	}
}

// reload changes the file, and waits for the message that says what came of it.
func (p *proxy) reload(policy, message string) {
	p.Helper()
	p.write(policy)
	_ = p.cmd.Process.Signal(syscall.SIGHUP)
	p.await(message)
}

func (p *proxy) await(message string) string {
	p.Helper()
	for {
		line, err := p.messages.ReadString('\n')
		if err != nil {
			p.Fatalf("it never said %q", message)
		} else if strings.Contains(line, message) {
			return line
		}
	}
}

func (p *proxy) wantRecord(want string) (r record.Record) {
	p.Helper()
	if err := p.records.Decode(&r); err != nil || strings.TrimSpace(r.Verdict+" "+r.Reason+" "+r.Error) != want {
		p.Fatalf("recorded %+v (%v), want %s", r, err, want)
	}
	return r
}

func (p *proxy) wantExit(code int) {
	p.Helper()
	if _ = p.cmd.Wait(); p.cmd.ProcessState.ExitCode() != code {
		p.Errorf("%v, want exit status %d", p.cmd.ProcessState, code)
	}
}

func (p *proxy) get(target string) *et.Client {
	return et.Dial(p, p.addr).Request("GET http://"+target+"/", target)
}

func (p *proxy) connect(target string) *et.Client { return et.Dial(p, p.addr).Connect(target) }

const loopback = "allow_private: [127.0.0.0/8]"

func named(o *et.Origin) string { return fmt.Sprint("allowed.test:", et.AddrOf(o).Port()) }

func TestServeAppliesThePolicyAndIgnoresProxyVariables(t *testing.T) {
	decoy, origin := et.NewOrigin(t, et.Echo), et.NewWebOrigin(t, et.Hello)
	var env []string
	for _, name := range []string{"HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "http_proxy", "https_proxy"} {
		env = append(env, name+"=http://"+decoy.Addr().String())
	}
	p, target := start(t, "127.0.0.1:0", env...), named(origin)
	rules := fmt.Sprintf("allow_domains: [%q]", target)
	for _, c := range []struct {
		policy, target string
		status         int
		record         string
	}{
		{"approval: prompt", target, 403, "deny not_listed"}, // there is nobody to ask
		{rules + ", mode: isolated", target, 403, "deny isolated"},
		{rules, "not" + target, 403, "deny not_listed"},
		{rules, origin.Addr().String(), 403, "deny address_literal"},
		{rules, "127.1:1", 403, "deny invalid_name"},
		{rules, target, 403, "deny private_address"},
		{rules + ", " + loopback, target, 200, "allow allow_rule"},
		{fmt.Sprintf("host_ports: [%d]", et.AddrOf(origin).Port()), strings.Replace(target, "allowed.test", "host.docker.internal", 1), 200, "allow host_port"},
		{"mode: open, " + loopback, "not" + target, 200, "allow open_mode"},
	} {
		p.reload(c.policy, "reloaded")
		for _, client := range []*et.Client{p.get(c.target), p.connect(c.target).Request("GET /", c.target)} {
			client.WantReply(c.status, "")
			client.HalfClose()
			if r := p.wantRecord(c.record); (r.BytesDown > 0) != (c.status == 200) {
				t.Errorf("recorded %+v", r)
			}
		}
		if c.status != 200 && origin.Accepted.Load() > 0 {
			t.Fatalf("%+v reached the origin", c)
		}
	}
	if decoy.Accepted.Load() > 0 {
		t.Error("a proxy variable was followed")
	}
}

func TestServeReloadsAndStops(t *testing.T) {
	p, target := start(t, "127.0.0.1:0"), named(et.NewOrigin(t, et.Echo))
	policy := fmt.Sprintf("allow_domains: [%q], %s", target, loopback)
	p.reload(policy, "reloaded")
	p.connect(target).Send(et.ClientHello("denied.test")).Want("\x15")
	p.wantRecord("deny name_mismatch")

	c := p.connect(target).Send("\x00").Want("\x00")
	p.reload("alow_domains: []", "keeping the old policy")
	c.Send("\x00").Want("\x00")
	p.reload("allow_domains: []", "reloaded")
	c.WantReset()
	p.wantRecord("allow allow_rule revoked")

	p.reload(policy, "reloaded")
	c = p.connect(target).Send("\x00").Want("\x00")
	_ = p.cmd.Process.Signal(syscall.SIGTERM)
	c.WantReset()
	p.wantRecord("allow allow_rule proxy_stopped")
	p.wantExit(0)
}

func TestKilledProxyLeavesNoCleanEnd(t *testing.T) {
	p := start(t, "127.0.0.1:0")
	p.reload("mode: open, "+loopback, "reloaded")
	c := p.connect(named(et.NewOrigin(t, et.Echo))).Send("\x00").Want("\x00")
	_ = p.cmd.Process.Kill()
	c.WantReset()
}

func TestServeNeverLoopsThroughItself(t *testing.T) {
	p := start(t, "127.0.0.1:0")
	port := p.addr.Port()
	p.reload(fmt.Sprintf("mode: open, host_ports: [%d], %s", port, loopback), "reloaded")
	for _, name := range []string{"127.0.0.1", "[::ffff:127.0.0.1]", "self.test"} {
		p.connect(fmt.Sprint(name, ":", port)).WantReply(403, "the proxy's own")
		p.get(fmt.Sprint(name, ":", port)).WantReply(403, "the proxy's own")
	}
	p.connect(fmt.Sprint("host.docker.internal:", port)).WantReply(502, "unreachable")
	p.reload(fmt.Sprintf(`mode: open, upstream_proxy: "http://%s"`, p.addr), "reloaded")
	p.get("any.test").WantReply(502, "this proxy itself")
}

func TestServeFailsWhenItsRecordsAreLost(t *testing.T) {
	t.Run("closed", func(t *testing.T) {
		p := start(t, "127.0.0.1:0")
		_ = p.stdout.Close()
		p.get("denied.test")
		p.await("writing records")
		p.wantExit(1)
	})
	t.Run("unread", func(t *testing.T) {
		p := start(t, "127.0.0.1:0")
		c := et.Dial(t, p.addr)
		for range 1000 { // more records than a pipe holds
			c.Request("GET http://denied.test/", "denied.test").WantReply(403, "")
		}
		_ = p.cmd.Process.Signal(syscall.SIGTERM)
		p.await("nothing reads them")
		p.wantExit(1)
	})
}

func TestExitCodes(t *testing.T) {
	p := start(t, "127.0.0.1:0")
	bad := filepath.Join(t.TempDir(), "bad.yaml")
	if err := os.WriteFile(bad, []byte("sandbox: {network: {mode: ajar}}"), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		code int
		says string
		args []string
	}{
		{0, "Usage", []string{"help"}},
		{2, "no command", nil},
		{2, "unknown command", []string{"fly"}},
		{2, "config file", []string{"serve"}},
		{2, "ajar", []string{"serve", "-c", bad}},
		{2, "missing", []string{"serve", "-c", bad + ".missing"}},
		{2, "HOST:PORT", []string{"serve", "-c", p.file, "--listen", "3128"}},
		{1, "in use", []string{"serve", "-c", p.file, "--listen", p.addr.String()}},
	} {
		cmd := exec.Command(binary, c.args...)
		if out, _ := cmd.CombinedOutput(); cmd.ProcessState.ExitCode() != c.code || !strings.Contains(string(out), c.says) {
			t.Errorf("%q: %v: %s", c.args, cmd.ProcessState, out)
		}
	}
}
