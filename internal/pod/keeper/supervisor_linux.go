package keeper

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"os/exec"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"sallyport/internal/pod"
)

const (
	// restartInterval is the least time between two starts of a proxy that keeps dying.
	restartInterval = time.Second
	startTimeout    = 30 * time.Second
)

// supervisor keeps one proxy running, or none. The kubelet would take up to minutes to restart one.
type supervisor struct {
	uplink *namespace

	args    []string // of the proxy that should run; nil while unlinked
	started time.Time
	proxy   *os.Process   // nil while none runs
	ended   chan struct{} // closed once that is dead
}

// run returns once ctx has ended and there is no proxy.
func (s *supervisor) run(ctx context.Context, orders <-chan order) {
	for terminate := ctx.Done(); terminate != nil || s.proxy != nil; {
		var restart <-chan time.Time
		if s.args != nil && s.proxy == nil {
			restart = time.After(time.Until(s.started.Add(restartInterval)))
		}
		select {
		case <-terminate:
			if terminate = nil; s.proxy != nil {
				_ = s.proxy.Signal(unix.SIGTERM) // fails only if it is dead
			}
		case <-s.ended:
			s.proxy, s.ended = nil, nil
		case <-restart:
			if err := s.start(); err != nil {
				slog.Warn("the sandbox has no network", "error", err)
			}
		case o := <-orders:
			o.answer(s.obey(o.words, terminate == nil))
		}
	}
}

func (s *supervisor) obey(words []string, ending bool) error {
	switch words[0] {
	case pod.Ready:
		return nil
	case pod.Bridge:
		if s.args == nil {
			return errors.New("the sandbox has no proxy")
		}
		return nil
	case pod.Unlink:
		s.unlink()
		return nil
	case pod.Relink:
		if ending {
			return errors.New("the pod is ending")
		}
		return s.relink(words[1:])
	}
	return fmt.Errorf("unknown order %q", words[0])
}

func (s *supervisor) unlink() {
	if s.proxy != nil {
		_ = s.proxy.Kill() // fails only if it is dead
		<-s.ended
	}
	s.args, s.proxy, s.ended = nil, nil, nil
}

// relink leaves the sandbox unlinked if it fails.
func (s *supervisor) relink(args []string) error {
	s.unlink()
	if len(args) == 0 || args[0] != "sidecar" {
		return fmt.Errorf("%q are not the arguments of a sidecar", args)
	}
	s.args = args
	err := s.start()
	if err != nil {
		s.unlink()
	}
	return err
}

// start returns once a new proxy serves, or has been killed.
func (s *supervisor) start() error {
	s.started = time.Now()
	ready, err := s.spawn()
	if err != nil {
		return fmt.Errorf("starting the proxy: %w", err)
	}
	defer ready.Close()
	_ = ready.SetReadDeadline(time.Now().Add(startTimeout)) // a pipe has deadlines
	if _, err := ready.Read(make([]byte, 1)); err != nil {
		_ = s.proxy.Kill()
		return fmt.Errorf("the proxy did not start (%w); the log of the container %s says why", err, pod.KeeperContainer)
	}
	return nil
}

// spawn runs a proxy in the uplink's namespace, and returns the other end of its readyFD.
func (s *supervisor) spawn() (ready *os.File, err error) {
	channel, err := fileOf(net.DialUnix("unixpacket", nil, &net.UnixAddr{Name: channelSocket}))
	if err != nil {
		return nil, err
	}
	defer channel.Close()
	bridges, err := fileOf(listenForBridges())
	if err != nil {
		return nil, err
	}
	defer bridges.Close()
	ready, theirs, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer theirs.Close()

	cmd := exec.Command(pod.ProxyProgram, slices.Concat(s.args[:1], []string{"--" + pod.ProxyFlag}, s.args[1:])...)
	cmd.Stderr, cmd.ExtraFiles = os.Stderr, []*os.File{theirs, channel, bridges}
	if err := s.uplink.do(cmd.Start); err != nil {
		return nil, errors.Join(err, ready.Close())
	}
	ended := make(chan struct{})
	s.proxy, s.ended = cmd.Process, ended
	go func() {
		defer close(ended)
		if err := cmd.Wait(); err != nil {
			slog.Warn("the proxy has ended", "error", err)
		}
	}()
	return ready, nil
}

// listenForBridges makes a socket for each proxy, so that no bridge waits at a dead one's.
func listenForBridges() (*net.UnixListener, error) {
	_ = os.Remove(bridgeSocket) // a failure shows in the next line
	l, err := net.ListenUnix("unix", &net.UnixAddr{Name: bridgeSocket})
	if err == nil {
		l.SetUnlinkOnClose(false)
	}
	return l, err
}

// fileOf turns a socket that has just been opened, and which it closes, into a file for a child.
func fileOf(socket interface {
	File() (*os.File, error)
	Close() error
}, err error,
) (*os.File, error) {
	if err != nil {
		return nil, err
	}
	defer socket.Close()
	return socket.File()
}
