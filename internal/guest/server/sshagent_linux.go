package server

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"sync"
	"time"

	"sallyport/internal/agentproto/wire"
)

const (
	// sshPatience is how long a program waits for a launcher that is away.
	sshPatience = 15 * time.Second
	// knockTimeout is how long a tunnel has to show that it is alive.
	knockTimeout = 3 * time.Second
)

// sshSocket joins the programs that connect to a socket with the tunnels that the
// launcher offers. It does not exist until the first offer. The launcher judges
// what passes, since nothing in here can be trusted to.
type sshSocket struct {
	listener func() (net.Listener, error)
	waiting  chan net.Conn
}

func newSSHSocket(path string) *sshSocket {
	s := &sshSocket{waiting: make(chan net.Conn)}
	s.listener = sync.OnceValues(func() (net.Listener, error) {
		l, err := listenUnix(path)
		if err != nil {
			return nil, fmt.Errorf("cannot make the ssh-agent's socket: %w", err)
		}
		go s.accept(l)
		return l, nil
	})
	return s
}

// listenUnix admits every user: commands may run as any, and none is more trusted.
func listenUnix(path string) (net.Listener, error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return nil, err
	}
	_ = os.Remove(path) // left by an earlier run, if it is there
	l, err := net.Listen("unix", path)
	if err != nil {
		return nil, err
	}
	if err := os.Chmod(path, 0o666); err != nil {
		return nil, errors.Join(err, l.Close())
	}
	return l, nil
}

// accept holds one connection at a time, and leaves the others in the kernel's queue.
func (s *sshSocket) accept(l net.Listener) {
	for {
		switch program, err := l.Accept(); {
		case errors.Is(err, net.ErrClosed):
			return
		case err != nil: // out of descriptors
			time.Sleep(time.Second)
		default:
			s.queue(program)
		}
	}
}

func (s *sshSocket) queue(program net.Conn) {
	select {
	case s.waiting <- program:
	case <-time.After(sshPatience):
		_ = program.Close()
	}
}

// ServeHTTP takes one offer, as agent.SSHOffer makes it.
func (s *sshSocket) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if !wantsUpgrade(r) {
		fail(w, http.StatusBadRequest, fmt.Errorf("a tunnel needs an Upgrade to %s", wire.Protocol))
		return
	}
	if _, err := s.listener(); err != nil {
		fail(w, http.StatusUnprocessableEntity, err)
		return
	}
	conn, err := upgrade(w)
	if err != nil {
		return
	}
	defer conn.Close()
	tunnel, answered := wire.NewTunnel(conn), make(chan bool, 1)
	go func() {
		_, err := tunnel.Read(make([]byte, 1))
		answered <- err == nil
	}()
	select {
	case <-answered: // unasked, so the offer was withdrawn
	case program := <-s.waiting:
		_ = conn.SetDeadline(time.Now().Add(knockTimeout))
		_, _ = tunnel.Write([]byte{0}) // if this fails, so does the answer
		if !<-answered {
			s.queue(program)
			return
		}
		_ = conn.SetDeadline(time.Time{})
		join(program, tunnel)
	}
}

// join returns when the launcher has ended the conversation.
func join(program net.Conn, tunnel *wire.Tunnel) {
	defer program.Close()
	go func() {
		_, _ = io.Copy(tunnel, program)
		_ = tunnel.CloseWrite()
	}()
	_, _ = io.Copy(program, tunnel)
}
