package sshagent

import (
	"crypto/ed25519"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"path/filepath"
	"sync/atomic"
	"testing"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"
	"golang.org/x/time/rate"
)

// keyring is an agent that takes every extension.
type keyring struct{ agent.ExtendedAgent }

func (keyring) Extension(string, []byte) ([]byte, error) { return []byte{6}, nil }

type rig struct {
	agent.ExtendedAgent // as the sandbox sees it
	conn                net.Conn
	listener            net.Listener
	real                agent.Agent
	key                 ssh.PublicKey
	shut                atomic.Bool
	events              chan Event
}

func newRig(t *testing.T) *rig {
	r := &rig{real: agent.NewKeyring(), events: make(chan Event, 100)}
	public, private, _ := ed25519.GenerateKey(nil)
	r.key, _ = ssh.NewPublicKey(public)
	socket := filepath.Join(t.TempDir(), "s")
	l, err := net.Listen("unix", socket)
	if err := errors.Join(err, r.real.Add(agent.AddedKey{PrivateKey: private})); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = l.Close() })
	go func() {
		if conn, err := l.Accept(); err == nil {
			_ = agent.ServeAgent(keyring{r.real.(agent.ExtendedAgent)}, conn)
		}
	}()
	inside, outside := net.Pipe()
	f := Filter{socket, func() bool { return !r.shut.Load() }, func(e Event) { r.events <- e }, rate.NewLimiter(rate.Inf, 0)}
	go f.Serve(t.Context(), outside)
	r.ExtendedAgent, r.conn, r.listener = agent.NewClient(inside), inside, l
	return r
}

func (r *rig) want(t *testing.T, want Event) {
	t.Helper()
	if len(r.events) != 1 {
		t.Fatalf("got %d events, want only %+v", len(r.events), want)
	}
	if got := <-r.events; got != want {
		t.Errorf("got the event %+v, want %+v", got, want)
	}
}

func TestListsSignsAndBinds(t *testing.T) {
	r := newRig(t)
	if keys, err := r.List(); err != nil || len(keys) != 1 {
		t.Fatalf("listed %v, %v", keys, err)
	}
	if _, err := r.Extension(sessionBind, nil); err != nil {
		t.Error(err)
	}
	signature, err := r.Sign(r.key, []byte("data"))
	if err != nil || r.key.Verify([]byte("data"), signature) != nil {
		t.Fatalf("got no valid signature: %v", err)
	}
	r.want(t, Event{"sign", ssh.FingerprintSHA256(r.key), Done})

	_ = r.real.RemoveAll()
	_, _ = r.Sign(r.key, nil)
	r.want(t, Event{"sign", ssh.FingerprintSHA256(r.key), Declined})
}

func TestTheAgentCannotBeChanged(t *testing.T) {
	r := newRig(t)
	_, other, _ := ed25519.GenerateKey(nil)
	for _, c := range []struct {
		request string
		do      func() error
	}{
		{"add", func() error { return r.Add(agent.AddedKey{PrivateKey: other}) }},
		{"add", func() error { return r.Add(agent.AddedKey{PrivateKey: other, LifetimeSecs: 600}) }},
		{"remove", func() error { return r.Remove(r.key) }},
		{"remove", r.RemoveAll},
		{"lock", func() error { return r.Lock([]byte("x")) }},
		{"unlock", func() error { return r.Unlock([]byte("x")) }},
		{"extension", func() error { _, err := r.Extension(sessionBind+".test", nil); return err }},
	} {
		if c.do() == nil {
			t.Errorf("%s went through", c.request)
		}
		r.want(t, Event{Request: c.request, Outcome: Forbidden})
	}
	if keys, err := r.List(); err != nil || len(keys) != 1 {
		t.Errorf("the agent now has %v, %v", keys, err)
	}
}

func TestNothingPassesWhileShut(t *testing.T) {
	r := newRig(t)
	for _, shut := range []bool{false, true, false} {
		r.shut.Store(shut)
		if _, err := r.List(); (err != nil) != shut {
			t.Errorf("shut: %v, but got %v", shut, err)
		}
	}
	r.want(t, Event{Request: "list", Outcome: Suspended})
}

func TestAMissingAgentIsReported(t *testing.T) {
	r := newRig(t)
	_ = r.listener.Close()
	if _, err := r.List(); err == nil {
		t.Error("listed keys")
	}
	r.want(t, Event{Request: "list", Outcome: Unreachable})
}

func TestBadSizesEndTheConversation(t *testing.T) {
	for _, size := range []uint32{0, MaxMessage + 1} {
		r := newRig(t)
		_ = binary.Write(r.conn, binary.BigEndian, size)
		if _, err := r.conn.Write([]byte{typeList}); !errors.Is(err, io.ErrClosedPipe) {
			t.Errorf("after the size %d: %v", size, err)
		}
	}
}
