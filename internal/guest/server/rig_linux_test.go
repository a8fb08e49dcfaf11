package server

import (
	"bufio"
	"bytes"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/netip"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"golang.org/x/sys/unix"

	"sallyport/internal/agentclient"
	"sallyport/internal/agentproto"
	"sallyport/internal/guest/account"
	"sallyport/internal/guest/proc"
)

const token = "test-token"

var reaper = sync.OnceValues(proc.NewReaper)

// rig is an agent in this process, with its user databases in a temporary directory.
type rig struct {
	*agentclient.Client
	t       testing.TB
	config  Config
	url     string
	signals chan os.Signal
	wait    func() int // for the agent's exit code
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newRig(t testing.TB, options ...func(*Config)) *rig {
	r := unconfiguredRig(t, options...)
	must(t, r.Configure(t.Context(), agentproto.Defaults{}))
	return r
}

func unconfiguredRig(t testing.TB, options ...func(*Config)) *rig {
	root := t.TempDir()
	must(t, os.Mkdir(root+"/etc", 0o755))
	must(t, os.WriteFile(root+"/etc/passwd", []byte("root:x:0:0::/root:/bin/sh\nann:x:4001:4002::/home/ann:/bin/sh\n"), 0o644))
	must(t, os.WriteFile(root+"/etc/group", []byte("staff:x:4003:ann\n"), 0o644))
	log, err := os.Create(filepath.Join(root, "log"))
	must(t, err)
	r := &rig{t: t, signals: make(chan os.Signal, 1)}
	r.config = Config{
		TokenDigest: sha256.Sum256([]byte(token)),
		System:      account.System{Root: root, Mounts: func() ([]string, error) { return nil, nil }},
		Dir:         "/", Stdout: log, Stderr: log, Signals: r.signals, AttachTimeout: DefaultAttachTimeout,
	}
	r.config.Reaper, err = reaper()
	must(t, err)
	for _, option := range options {
		option(&r.config)
	}
	l, err := Listen(netip.MustParseAddrPort("127.0.0.1:0"))
	must(t, err)
	r.url = "http://" + l.Addr().String()
	r.Client = agentclient.NewClient(&http.Transport{}, r.url, token)

	exit := make(chan int, 1)
	go func() {
		code, _ := Serve(l, r.config) // an error shows as code 125
		exit <- code
	}()
	r.wait = sync.OnceValue(func() int { return <-exit })
	t.Cleanup(func() {
		_ = l.Close()
		r.wait()
		must(t, log.Close())
	})
	return r
}

// proxied returns a client that goes through a reverse proxy, as the CLI does.
func (r *rig) proxied() *agentclient.Client {
	target, err := url.Parse(r.url)
	must(r.t, err)
	proxy := httptest.NewServer(http.StripPrefix("/prefix", &httputil.ReverseProxy{Rewrite: func(p *httputil.ProxyRequest) {
		p.SetURL(target)
		agentproto.Authorize(p.Out.Header, token)
	}}))
	r.t.Cleanup(proxy.Close)
	return agentclient.NewClient(proxy.Client().Transport, proxy.URL+"/prefix/", "")
}

// dialing returns a client whose connections pass through wrap.
func (r *rig) dialing(wrap func(net.Conn) net.Conn) *agentclient.Client {
	return agentclient.NewClient(&http.Transport{DialContext: func(ctx context.Context, network, addr string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, network, addr)
		if err != nil {
			return nil, err
		}
		return wrap(conn), nil
	}}, r.url, token)
}

// start runs script in a shell, with the other settings of cmd, and returns its id.
func (r *rig) start(script string, cmd agentproto.Command) string {
	r.t.Helper()
	cmd.ID, cmd.Args = rand.Text(), []string{"/bin/sh", "-c", script}
	must(r.t, r.Start(r.t.Context(), cmd))
	return cmd.ID
}

type result struct {
	code           int
	stdout, stderr string
}

func (r *rig) finish(id, stdin string) result {
	r.t.Helper()
	var stdout, stderr bytes.Buffer
	code, err := r.Attach(r.t.Context(), id, agentclient.Streams{Stdin: strings.NewReader(stdin), Stdout: &stdout, Stderr: &stderr})
	must(r.t, err)
	return result{code, stdout.String(), stderr.String()}
}

func (r *rig) want(script string, cmd agentproto.Command, want result) {
	r.t.Helper()
	if got := r.finish(r.start(script, cmd), ""); got != want {
		r.t.Errorf("%s: got %+v, want %+v", script, got, want)
	}
}

// live is an attachment in the background.
type live struct {
	t       testing.TB
	lines   *bufio.Reader
	signals chan agentproto.Signal
	resize  chan agentproto.Size
	done    chan struct{}
	code    int
	err     error
}

// attach gives the command stdin, or if that is nil an input that stays open.
func (r *rig) attach(id string, stdin io.Reader) *live {
	output, stdout := io.Pipe()
	silence, keep := io.Pipe()
	if stdin == nil {
		stdin = silence
	}
	l := &live{t: r.t, lines: bufio.NewReader(output), signals: make(chan agentproto.Signal), resize: make(chan agentproto.Size), done: make(chan struct{})}
	go func() {
		defer close(l.done)
		defer keep.Close()
		defer stdout.Close()
		l.code, l.err = r.Attach(r.t.Context(), id, agentclient.Streams{Stdin: stdin, Stdout: stdout, Signals: l.signals, Resize: l.resize})
	}()
	return l
}

func (l *live) expect(want string) {
	l.t.Helper()
	if got, err := l.lines.ReadString('\n'); strings.TrimSpace(got) != want {
		l.t.Fatalf("read %q (%v), want %q", got, err, want)
	}
}

func (l *live) wantCode(want int) {
	l.t.Helper()
	_, err := io.Copy(io.Discard, l.lines)
	must(l.t, err)
	if <-l.done; l.code != want || l.err != nil {
		l.t.Errorf("got %d, %v; want %d", l.code, l.err, want)
	}
}

// killLater ends a process that a test's script left behind.
func killLater(t testing.TB, pid int) {
	t.Cleanup(func() { must(t, unix.Kill(pid, unix.SIGKILL)) })
}

type zeros struct{}

func (zeros) Read(p []byte) (int, error) {
	clear(p)
	return len(p), nil
}
