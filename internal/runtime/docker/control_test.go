package docker

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/pkg/stdcopy"
)

// bridge makes the sidecar's exec run serve, on a connection that is not yet upgraded.
func (r *rig) bridge(serve func(net.Conn)) {
	r.on("POST /containers/"+sidecarName+"/exec", func(w http.ResponseWriter, req *http.Request) {
		var got container.ExecOptions
		r.check(json.NewDecoder(req.Body).Decode(&got))
		equal(r.t, "exec", got, container.ExecOptions{
			User: "65532:65532", Cmd: []string{"/egress-proxy", "bridge"}, AttachStdin: true, AttachStdout: true, AttachStderr: true,
		})
		reply(`{"Id":"x"}`)(w, req)
	})
	r.on("POST /exec/x/start", func(w http.ResponseWriter, req *http.Request) {
		_, _ = io.Copy(io.Discard, req.Body)
		conn, _, err := http.NewResponseController(w).Hijack()
		r.check(err)
		if err == nil {
			serve(conn)
			_ = conn.Close()
		}
	})
}

func TestControlCarriesBytesUntilRemoval(t *testing.T) {
	r := newRig(t)
	_, err := r.rt.Control(t.Context(), r.plan.Instance)
	wantError(t, err, "not running")
	r.mustCreate()

	hungUp := make(chan struct{})
	r.bridge(func(conn net.Conn) {
		defer close(hungUp)
		_, _ = conn.Write(append([]byte("HTTP/1.1 101 UPGRADED\r\n\r\n"), frame(stdcopy.Stdout, "hi ")...))
		_, _ = io.Copy(stdcopy.NewStdWriter(conn, stdcopy.Stdout), conn)
	})
	// Like the real engine, finish no removal while the stream is open.
	r.on("DELETE /containers/"+sidecarName, func(w http.ResponseWriter, req *http.Request) {
		<-hungUp
		r.mux.ServeHTTP(w, req)
	})

	opening, cancel := context.WithCancel(t.Context())
	s, err := r.rt.Control(opening, r.plan.Instance)
	cancel()
	must(t, err)
	_, err = io.WriteString(s, "there")
	must(t, err)
	got := make([]byte, len("hi there"))
	_, err = io.ReadFull(s, got)
	must(t, err)
	equal(t, "echo", string(got), "hi there")

	must(t, r.rt.Remove(t.Context(), r.plan.Instance))
	if _, err := s.Read(got); err == nil {
		t.Error("a read succeeded after the removal")
	}
	must(t, s.Close())
}

func TestControlGivesUpOnASilentEngine(t *testing.T) {
	r := newRig(t)
	r.mustCreate()
	ctx, cancel := context.WithCancel(t.Context())
	r.bridge(func(net.Conn) {
		cancel()
		<-t.Context().Done()
	})
	if _, err := r.rt.Control(ctx, r.plan.Instance); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v, want a cancellation", err)
	}
}

func TestStreamUnwrapsFrames(t *testing.T) {
	big := strings.Repeat("0123456789", 20_000)
	out := func(s string) []byte { return frame(stdcopy.Stdout, s) }
	for name, c := range map[string]struct {
		wire      []byte
		want, err string
	}{
		"frames":      {slices.Concat(out("a"), out(""), out(big), out("z")), "a" + big + "z", ""},
		"stderr":      {slices.Concat(out("a"), frame(stdcopy.Stderr, "no\nsocket\n"), out("b")), "ab", "ended: no socket"},
		"cut payload": {out("abc")[:10], "ab", "unexpected EOF"},
		"cut header":  {out("abc")[:4], "", "unexpected EOF"},
		"no frame":    {[]byte("plain text"), "", "malformed"},
	} {
		t.Run(name, func(t *testing.T) {
			for _, wire := range []io.Reader{bytes.NewReader(c.wire), iotest.OneByteReader(bytes.NewReader(c.wire))} {
				got, err := io.ReadAll(&stream{frames: bufio.NewReader(wire)})
				if string(got) != c.want {
					t.Errorf("got %d bytes, %.20q; want %d", len(got), got, len(c.want))
				}
				if c.err == "" {
					must(t, err)
				} else {
					wantError(t, err, c.err)
				}
			}
		})
	}
}

func TestTailKeepsTheEnd(t *testing.T) {
	var kept tail
	for _, piece := range []string{strings.Repeat("a", 3*tailSize), "b"} {
		_, err := io.WriteString(&kept, piece)
		must(t, err)
	}
	equal(t, "tail", kept.String(), strings.Repeat("a", tailSize-1)+"b")
}
