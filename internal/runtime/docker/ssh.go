package docker

import (
	"context"
	"fmt"
	"net"
	"regexp"
	"sync/atomic"

	"github.com/docker/cli/cli/connhelper"
)

// sshDialer reaches a remote engine as the Docker CLI does, with an ssh process for each connection.
func sshDialer(host string) (func(context.Context) (net.Conn, error), error) {
	helper, err := connhelper.GetConnectionHelper(host)
	if err != nil {
		return nil, err
	}
	return func(ctx context.Context) (net.Conn, error) {
		conn, err := helper.Dialer(ctx, "", "")
		if err != nil {
			return nil, err
		}
		return &sshConn{Conn: conn, host: host}, nil
	}, nil
}

// sshConn turns the failure of ssh into one message that names the fix.
type sshConn struct {
	net.Conn
	host   string
	closed atomic.Bool
}

// sshFailure finds the exit status and the output of ssh in connhelper's error.
var sshFailure = regexp.MustCompile(`(?s)has exited with (.*?), make sure .*?stderr=(.*)`)

func (c *sshConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if err == nil {
		return n, nil
	}
	if m := sshFailure.FindStringSubmatch(err.Error()); m != nil {
		err = unreachableError(fmt.Sprintf("cannot reach the Docker engine at %s: %s (%s); check that ssh logs in without a prompt and can run docker there",
			c.host, oneLine(m[2]), m[1]))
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
