package docker

import (
	"context"
	"fmt"
	"net"
	"net/url"
	"regexp"
	"slices"
	"sync/atomic"

	"github.com/docker/cli/cli/connhelper"
	"github.com/docker/cli/cli/connhelper/ssh"
)

// sshDialer reaches a remote engine as the Docker CLI does, with an ssh process for each connection.
func (e Endpoint) sshDialer(u *url.URL) (func(context.Context) (net.Conn, error), error) {
	helper, err := connhelper.GetConnectionHelper(e.Host)
	if e.podman && err == nil {
		helper, err = e.podmanOverSSH(u)
	}
	if err != nil {
		return nil, err
	}
	return func(ctx context.Context) (net.Conn, error) {
		conn, err := helper.Dialer(ctx, "", "")
		if err != nil {
			return nil, err
		}
		return &sshConn{Conn: conn, endpoint: e}, nil
	}, nil
}

func (e Endpoint) podmanOverSSH(u *url.URL) (*connhelper.ConnectionHelper, error) {
	target, err := ssh.NewSpec(u)
	if err != nil {
		return nil, err
	}
	flags, remote := []string{"-o ConnectTimeout=30", "-T"}, []string{"podman", "system", "dial-stdio"}
	if e.sshKey != "" {
		flags = append(flags, "-i", e.sshKey)
	}
	if target.Path != "" {
		remote = slices.Insert(remote, 1, "--url=unix://"+target.Path)
	}
	args, err := target.Command(flags, remote...)
	if err != nil {
		return nil, err
	}
	return connhelper.GetCommandConnectionHelper("ssh", args...)
}

// sshConn turns the failure of ssh into one message that names the fix.
type sshConn struct {
	net.Conn
	endpoint Endpoint
	closed   atomic.Bool
}

// sshFailure finds the exit status and the output of ssh in connhelper's error.
var sshFailure = regexp.MustCompile(`(?s)has exited with (.*?), make sure .*?stderr=(.*)`)

func (c *sshConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if err == nil {
		return n, nil
	}
	if m := sshFailure.FindStringSubmatch(err.Error()); m != nil {
		b := c.endpoint.brand()
		err = unreachableError(fmt.Sprintf("cannot reach the %s engine at %s: %s (%s); check that ssh logs in without a prompt and can run %s there",
			b, c.endpoint.Host, oneLine(m[2]), m[1], b.command()))
	}
	return n, err
}

// Write leaves it to Read to report that ssh has ended, since only Read learns why.
func (c *sshConn) Write(p []byte) (int, error) {
	if c.closed.Load() {
		return 0, net.ErrClosed
	}
	_, _ = c.Conn.Write(p)
	return len(p), nil
}

// Close does not wait for ssh, whose stderr a ControlPersist master may keep open.
func (c *sshConn) Close() error {
	if !c.closed.Swap(true) {
		go c.Conn.Close()
	}
	return nil
}
