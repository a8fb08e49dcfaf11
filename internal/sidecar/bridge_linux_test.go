package sidecar

import (
	"errors"
	"io"
	"net"
	"os"
	"testing"
)

// bridgeRig is a bridge between two pipes, whose other ends are the launcher's.
type bridgeRig struct {
	BridgeListener
	toSidecar, fromSidecar *os.File
	ended                  chan error
}

func startBridge(t *testing.T) *bridgeRig {
	l, err1 := net.ListenUnix("unix", &net.UnixAddr{Name: "@" + t.TempDir()})
	in, toSidecar, err2 := os.Pipe()
	fromSidecar, out, err3 := os.Pipe()
	if err := errors.Join(err1, err2, err3); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { l.Close(); toSidecar.Close(); fromSidecar.Close() })
	r := &bridgeRig{BridgeListener{l}, toSidecar, fromSidecar, make(chan error, 1)}
	go func() {
		err := bridge(l.Addr().String(), int(in.Fd()), int(out.Fd()))
		r.ended <- errors.Join(err, in.Close(), out.Close())
	}()
	return r
}

func TestBridgeHandsOverItsStreamAndEndsWithIt(t *testing.T) {
	r := startBridge(t)
	_, _ = r.toSidecar.WriteString("down")
	stream, err := r.Accept()
	if err != nil {
		t.Fatal(err)
	}
	got := make([]byte, 4)
	if _, err := io.ReadFull(stream, got); string(got) != "down" {
		t.Fatalf("the sidecar read %q, %v", got, err)
	}
	blocked := make(chan error, 2)
	go func() { _, err := stream.Read(make([]byte, 1)); blocked <- err }()
	go func() { _, err := stream.Write(append([]byte("back"), make([]byte, 8<<20)...)); blocked <- err }()
	if _, err := io.ReadFull(r.fromSidecar, got); string(got) != "back" {
		t.Fatalf("the launcher read %q, %v", got, err)
	}
	stream.Close()
	if first, second := <-blocked, <-blocked; first == nil || second == nil {
		t.Error("a read or a write outlasted the stream")
	}
	if _, err := io.Copy(io.Discard, r.fromSidecar); errors.Join(err, <-r.ended) != nil {
		t.Error("the bridge did not end cleanly")
	}
}

func TestBridgeWithoutInputEnds(t *testing.T) {
	r := startBridge(t)
	r.toSidecar.Close()
	if err := <-r.ended; !errors.Is(err, io.EOF) {
		t.Errorf("got %v", err)
	}
}

func TestAStreamEndsWhenItsBridgeOrItsLauncherDies(t *testing.T) {
	for _, dead := range []string{"bridge", "launcher"} {
		r := startBridge(t)
		_, _ = r.toSidecar.WriteString("down")
		stream, err := r.Accept()
		if err != nil {
			t.Fatal(err)
		}
		if dead == "bridge" { // the sidecar sees its socket end, while the pipes stay open
			_ = stream.(*bridged).Conn.(*net.UnixConn).CloseRead()
		} else {
			r.toSidecar.Close()
		}
		if _, err := io.Copy(io.Discard, stream); (err != nil) != (dead == "bridge") {
			t.Errorf("without its %s, the stream ended with %v", dead, err)
		}
		stream.Close()
		if err := <-r.ended; err != nil {
			t.Errorf("the bridge ended with %v", err)
		}
	}
}
