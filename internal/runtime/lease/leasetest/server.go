// Package leasetest runs a real redis-server for a test.
package leasetest

import (
	"context"
	"crypto/rand"
	"errors"
	"net"
	"os"
	"os/exec"
	"strconv"
	"syscall"
	"testing"

	"github.com/redis/go-redis/v9"

	"sallyport/internal/egress/egresstest"
)

// Server is a Redis on a loopback port. Use it from the test's own goroutine.
type Server struct {
	URL string // has a password, and stays valid across Stop and Restart

	t        testing.TB
	port     string
	password string
	dir      string
	cmd      *exec.Cmd
	exited   chan struct{}
}

// Start runs a server until the test ends. Without redis-server it skips the test.
func Start(t testing.TB) *Server {
	t.Helper()
	if _, err := exec.LookPath("redis-server"); err != nil {
		t.Skip("redis-server is not installed")
	}
	port := strconv.Itoa(int(egresstest.ReservePort(t).Port()))
	s := &Server{t: t, port: port, password: rand.Text(), dir: t.TempDir()}
	s.URL = "redis://:" + s.password + "@127.0.0.1:" + s.port
	t.Cleanup(s.Stop)
	s.launch()
	return s
}

func (s *Server) launch() {
	s.t.Helper()
	cmd := exec.Command("redis-server", "--bind", "127.0.0.1", "--port", s.port,
		"--requirepass", s.password, "--dir", s.dir, "--save", "")
	if err := cmd.Start(); err != nil {
		s.t.Fatal(err)
	}
	exited := make(chan struct{})
	s.cmd, s.exited = cmd, exited
	go func() {
		_ = cmd.Wait()
		close(exited)
	}()
	egresstest.Eventually(s.t, "redis-server answers", func() bool {
		select {
		case <-exited:
			s.t.Fatalf("redis-server did not start: %v", cmd.ProcessState)
		default:
		}
		_, err := s.do("PING")
		return err == nil
	})
}

// Stop kills the server. It does nothing to a stopped one.
func (s *Server) Stop() {
	if s.cmd != nil {
		_ = s.cmd.Process.Kill()
		<-s.exited
		s.cmd = nil
	}
}

// Restart replaces the server, running or not, with one on the same port. That
// is empty, unless the test has sent SAVE.
func (s *Server) Restart() {
	s.t.Helper()
	s.Stop()
	s.launch()
}

// Pause freezes the server: connections stay open and get no answer.
func (s *Server) Pause() { s.signal(syscall.SIGSTOP) }

// Resume undoes Pause.
func (s *Server) Resume() { s.signal(syscall.SIGCONT) }

func (s *Server) signal(sig os.Signal) {
	if err := s.cmd.Process.Signal(sig); err != nil {
		s.t.Fatal(err)
	}
}

// Do runs one command, such as FLUSHALL, and returns its reply.
func (s *Server) Do(args ...any) any {
	s.t.Helper()
	reply, err := s.do(args...)
	if err != nil && !errors.Is(err, redis.Nil) {
		s.t.Fatalf("redis %v: %v", args, err)
	}
	return reply
}

func (s *Server) do(args ...any) (any, error) {
	// Dialling here keeps go-redis from retrying and logging.
	addr := "127.0.0.1:" + s.port
	conn, err := net.Dial("tcp", addr)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	client := redis.NewClient(&redis.Options{
		Addr: addr, Password: s.password, Protocol: 2, MaxRetries: -1, DisableIdentity: true,
		Dialer: func(context.Context, string, string) (net.Conn, error) { return conn, nil },
	})
	defer client.Close()
	return client.Do(context.Background(), args...).Result()
}
