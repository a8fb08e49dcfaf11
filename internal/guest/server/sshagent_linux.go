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
	"sallyport/internal/guest/httpjson"
)

const (
	// sshWait is how long a program waits for a launcher that is away.
	sshWait = 15 * time.Second
	// pingTimeout is how long a tunnel has to show that it is alive.
	pingTimeout = 3 * time.Second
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
	case <-time.After(sshWait):
		_ = program.Close()
	}
}

// serveOffer takes one tunnel from the launcher; see agentclient.SSHOffer.
func (s *sshSocket) serveOffer(w http.ResponseWriter, r *http.Request) (any, error) {
	if !wantsUpgrade(r) {
		return nil, httpjson.Errorf(http.StatusBadRequest, "a tunnel needs an Upgrade to "+wire.Protocol)
	}
	if _, err := s.listener(); err != nil {
		return nil, err
	}
	if conn, err := upgrade(w); err == nil {
		s.awaitProgram(conn)
	}
	return httpjson.Sent{}, nil
}

// awaitProgram gives the tunnel on conn to the next program, once the tunnel has echoed a byte.
func (s *sshSocket) awaitProgram(conn net.Conn) {
	defer conn.Close()
	tunnel, answered := wire.NewTunnel(conn), make(chan bool, 1)
	go func() {
		_, err := tunnel.Read(make([]byte, 1))
		answered <- err == nil
	}()
	select {
	case <-answered: // the read ended before the ping, so the launcher has withdrawn the offer
	case program := <-s.waiting:
		_ = conn.SetDeadline(time.Now().Add(pingTimeout))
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
