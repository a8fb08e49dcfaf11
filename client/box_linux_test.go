package client_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/fstest"
	"testing/iotest"
	"time"

	"sallyport/api"
	"sallyport/api/commands"
	"sallyport/api/files"
	"sallyport/client"
	et "sallyport/internal/egress/egresstest"
)

func open(t *testing.T, c *client.Client, req api.CreateRequest, o client.Options) *client.Box {
	box := must(c.Open(t.Context(), req, o))
	t.Cleanup(func() { want(t, "closing", box.Close(), nil) })
	return box
}

func TestCloseRemovesOnlyWhatOpenMade(t *testing.T) {
	r, ctx := newRig(t), t.Context()
	exists := func(id string) bool { return status(r.keyed.Sandbox(id).Describe(ctx)) == 0 }
	made := open(t, r.keyed, api.CreateRequest{ID: "made"}, client.Options{})
	want(t, "tied", made.Created() && must(made.Describe(ctx)).Tied, true)
	kept := open(t, r.keyed, api.CreateRequest{ID: "kept"}, client.Options{Keep: true})
	untied := open(t, r.keyed, api.CreateRequest{ID: "untied"}, client.Options{})
	want(t, "keeping", untied.Keep(ctx), nil)

	for _, box := range []*client.Box{
		must(r.keyed.Attach(ctx, "made", client.Options{})), open(t, r.keyed, api.CreateRequest{ID: "made"}, client.Options{}),
		kept, open(t, r.keyed, api.CreateRequest{ID: "kept"}, client.Options{}), untied,
	} {
		want(t, "closing "+box.ID(), box.Close(), nil)
		want(t, box.ID()+" exists", exists(box.ID()), true)
	}
	want(t, "closing", made.Close(), nil)
	want(t, "made exists", exists("made"), false)

	_, err := r.keyed.Open(ctx, api.CreateRequest{ID: "asks"}, client.Options{Keep: true, OnPrompt: func(context.Context, api.Prompt) *api.Answer { return nil }})
	want(t, "a key's OnPrompt", client.CodeOf(err), api.CodeForbidden)
	want(t, "what that left", exists("asks"), false)
}

func TestRunGivesAResult(t *testing.T) {
	r, ctx := newRig(t), t.Context()
	box := open(t, r.keyed, api.CreateRequest{}, client.Options{})
	got := must(box.Run(ctx, client.Cmd{Command: `cat; printf '\377%s' "$A"; echo 0123456789 >&2; exit 3`, Env: map[string]string{"A": "a"}, MaxOutput: 4}))
	want(t, "the result", fmt.Sprintf("%d %q %q %d %d", got.ExitCode, got.Stdout, got.Stderr, got.StdoutDropped, got.StderrDropped), `3 "\xffa" "789\n" 0 7`)
	want(t, "arguments", string(must(box.Run(ctx, client.Cmd{Args: []string{"echo", "$A;", "*"}})).Stdout), "$A; *\n")
	want(t, "a timeout", must(box.Run(ctx, client.Cmd{Command: "sleep 60", Timeout: time.Microsecond})).TimedOut, true)
	endless := rand.NewChaCha8([32]byte{})
	want(t, "stdin that is not read", must(box.Run(ctx, client.Cmd{Command: "head -c 5 >/dev/null", Stdin: endless})).ExitCode, 0)

	_, err := box.Run(ctx, client.Cmd{Args: []string{"no-such-program"}})
	want(t, "a missing program", client.CodeOf(err), string(commands.CodeProgramNotFound))
	for _, bad := range []client.Cmd{{}, {Command: "a", Args: []string{"b"}}, {Command: "a", Timeout: -1}, {Command: "a", MaxOutput: -1}} {
		if got, err := box.Run(ctx, bad); err == nil || got.ExitCode == 0 {
			t.Errorf("%+v gives %+v, %v", bad, got, err)
		}
	}
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }

func TestAFailureOnThisSideKillsTheCommand(t *testing.T) {
	r, broken := newRig(t), errors.New("broken")
	box := open(t, r.keyed, api.CreateRequest{}, client.Options{})
	cancelled, cancel := context.WithCancelCause(t.Context())
	for name, c := range map[string]struct {
		ctx context.Context
		cmd client.Cmd
	}{
		"its context": {cancelled, client.Cmd{Stdout: writerFunc(func(p []byte) (int, error) { cancel(broken); return len(p), nil })}},
		"its stdout":  {t.Context(), client.Cmd{Stdout: writerFunc(func([]byte) (int, error) { return 0, broken })}},
		"its stdin":   {t.Context(), client.Cmd{Stdin: iotest.ErrReader(broken)}},
	} {
		c.cmd.Command = "echo up; sleep 60"
		got, err := box.Run(c.ctx, c.cmd)
		want(t, name, errors.Is(err, broken) && got.ExitCode == -1, true)
		want(t, "processes after "+name, len(must(box.Processes(t.Context()))), 0)
	}
}

func TestProcessOnATerminal(t *testing.T) {
	r, ctx := newRig(t), t.Context()
	box := open(t, r.keyed, api.CreateRequest{}, client.Options{})
	stdin, keyboard := io.Pipe()
	defer keyboard.Close()
	p := must(box.Start(ctx, client.Cmd{Command: "read -r; stty size", Terminal: true, Stdin: stdin}))
	want(t, "resizing", p.Resize(ctx, 40, 120), nil)
	must(io.WriteString(keyboard, "\n"))
	want(t, "the size", strings.TrimSpace(string(must(p.Wait()).Stdout)), "40 120")

	p = must(box.Start(ctx, client.Cmd{Args: []string{"sleep", "60"}}))
	want(t, "signalling", p.Signal(ctx, "USR1"), nil)
	<-p.Done()
	want(t, "after the signal", must(p.Wait()).ExitCode, 138)

	p = must(box.Start(ctx, client.Cmd{Args: []string{"sleep", "60"}}))
	want(t, "stopping", p.Stop(ctx, time.Minute), nil)
	want(t, "after the stop", must(p.Wait()).ExitCode, 143)
	want(t, "stopping again", p.Stop(ctx, 0), nil)
}

type cutBody struct {
	io.Reader
	io.Closer
}

// Every stream is cut, and half of the writes to stdin are carried out and then lose their reply.
func TestBrokenConnectionsLoseAndRepeatNothing(t *testing.T) {
	r, ctx := newRig(t), t.Context()
	var mu sync.Mutex
	random, cuts := rand.New(rand.NewPCG(1, 2)), 0
	flaky := httptest.NewServer(&httputil.ReverseProxy{
		FlushInterval: -1, ErrorLog: log.New(io.Discard, "", 0),
		Rewrite: func(p *httputil.ProxyRequest) { p.SetURL(must(url.Parse(r.adminURL))) },
		ModifyResponse: func(resp *http.Response) error {
			mu.Lock()
			defer mu.Unlock()
			path := resp.Request.URL.Path
			isStream := strings.HasSuffix(path, "/stream")
			if !isStream && (!strings.HasSuffix(path, "/stdin") || random.IntN(2) == 0) {
				return nil
			}
			if cuts++; cuts == 1 || !isStream {
				return io.ErrUnexpectedEOF
			}
			resp.Body = cutBody{io.MultiReader(io.LimitReader(resp.Body, 100_000+random.Int64N(200_000)), iotest.ErrReader(io.ErrUnexpectedEOF)), resp.Body}
			return nil
		},
	})
	t.Cleanup(flaky.Close)
	box := open(t, must(client.Connect(ctx, client.Config{URL: flaky.URL, Key: r.adminToken})), api.CreateRequest{}, client.Options{})

	noise := make([]byte, 1<<20)
	must(rand.NewChaCha8([32]byte{}).Read(noise))
	var pieces []io.Reader
	for piece := range slices.Chunk(noise, 100_000) {
		pieces = append(pieces, bytes.NewReader(piece))
	}
	got := must(box.Run(ctx, client.Cmd{Command: "echo once >>runs; cat; cat runs >&2", Stdin: io.MultiReader(pieces...)}))
	want(t, "stdout is stdin", bytes.Equal(got.Stdout, noise), true)
	want(t, "the runs", string(got.Stderr), "once\n")
	mu.Lock()
	defer mu.Unlock()
	want(t, "many cuts", cuts > 5, true)
}

func TestOnPromptDecidesAndTrafficTells(t *testing.T) {
	r, ctx := newRig(t), t.Context()
	for _, allow := range []bool{true, false} {
		box := open(t, r.local, api.CreateRequest{}, client.Options{OnPrompt: func(_ context.Context, p api.Prompt) *api.Answer {
			return client.Decide(allow && p.Host == "unlisted.test")
		}})
		want(t, "the connection works", r.connect(must(box.Describe(ctx)).Instance)(), allow)
		if !allow {
			et.Eventually(t, "the refusal is in the traffic", func() bool {
				return slices.ContainsFunc(must(box.Traffic(ctx)), func(r api.Record) bool { return r.Host == "unlisted.test" && r.Verdict == api.VerdictDeny })
			})
		}
	}
}

func TestFoldersAreCopiedBothWays(t *testing.T) {
	r, ctx, local := newRig(t), t.Context(), t.TempDir()
	f := open(t, r.keyed, api.CreateRequest{}, client.Options{}).Files()
	want(t, "making", os.CopyFS(filepath.Join(local, "src"), fstest.MapFS{"d/a": {Data: []byte("\xffa")}, "skip.o": {}}), nil)
	must(f.CopyIn(ctx, filepath.Join(local, "src"), files.UnpackRequest{Path: "in"}))
	want(t, "inside", string(must(f.ReadFile(ctx, "in/d/a"))), "\xffa")
	want(t, "writing", f.WriteFile(ctx, "in/e/b", []byte("b")), nil)

	for contents, at := range map[bool]string{false: "in", true: "."} {
		dest := t.TempDir()
		must(f.CopyOut(ctx, files.PackRequest{Path: "in", Contents: contents, Exclude: &[]string{"*.o"}}, dest))
		want(t, "outside", string(must(os.ReadFile(filepath.Join(dest, at, "e/b")))), "b")
		want(t, "its entries", len(must(os.ReadDir(filepath.Join(dest, at)))), 2)
	}
	_, err := f.ReadFile(ctx, "none")
	want(t, "a missing file", errors.Is(err, files.NotFound), true)
	_, err = f.CopyIn(ctx, filepath.Join(local, "src"), files.UnpackRequest{Path: "in/e/b/below"})
	want(t, "below a file", errors.Is(err, files.NotDirectory), true)
	_, err = f.CopyIn(ctx, filepath.Join(local, "none"), files.UnpackRequest{Path: "x"})
	want(t, "a missing source", err != nil, true)
}

// The rig's agent shares the test's loopback.
func TestForwardEndsWithItsBox(t *testing.T) {
	r := newRig(t)
	box := open(t, r.keyed, api.CreateRequest{}, client.Options{Keep: true})
	origin := httptest.NewServer(http.NotFoundHandler())
	defer origin.Close()
	port := origin.Listener.Addr().(*net.TCPAddr).AddrPort().Port()
	first, second := must(box.Forward(port)), must(box.Forward(port))
	want(t, "the URL", first.URL(), "http://"+first.Addr())
	for _, c := range []struct {
		forward *client.Forward
		end     io.Closer
	}{{first, first}, {second, box}} {
		conn := must(net.Dial("tcp", c.forward.Addr()))
		defer conn.Close()
		must(io.WriteString(conn, "GET / HTTP/1.1\r\nHost: a\r\n\r\n"))
		want(t, "the reply", string(must(io.ReadAll(io.LimitReader(conn, 8)))), "HTTP/1.1")
		want(t, "closing", c.end.Close(), nil)
		_ = conn.SetDeadline(time.Now().Add(et.Patience))
		_, err := io.ReadAll(conn)
		want(t, "the connection lasts", errors.Is(err, os.ErrDeadlineExceeded), false)
	}
}

func TestLocalBoxOwnsItsTiedSandbox(t *testing.T) {
	r := newRig(t)
	box := open(t, r.local, api.CreateRequest{}, client.Options{})
	instance := must(box.Describe(t.Context())).Instance
	want(t, "owned", r.home.HasOwner(instance), true)
	want(t, "keeping", box.Keep(t.Context()), nil)
	want(t, "closing", box.Close(), nil)
	et.Eventually(t, "it lets go", func() bool { return !r.home.HasOwner(instance) })
}
