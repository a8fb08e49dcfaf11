package docker

import (
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"os/exec"
	"strings"
	"time"
)

// sshArgs returns the arguments with which the Docker CLI reaches a remote engine.
func sshArgs(u *url.URL) []string {
	args := []string{"-T", "-o", "ConnectTimeout=30"}
	if user := u.User.Username(); user != "" {
		args = append(args, "-l", user)
	}
	if port := u.Port(); port != "" {
		args = append(args, "-p", port)
	}
	args = append(args, "--", u.Hostname(), "docker")
	if u.Path != "" {
		// A shell on the other side splits the command again.
		args = append(args, "--host", "'unix://"+strings.ReplaceAll(u.Path, "'", `'\''`)+"'")
	}
	return append(args, "system", "dial-stdio")
}

// sshConn is a connection made of an ssh process's standard streams. The Docker CLI's
// connhelper is not used, since it runs ssh in a new session, where ssh cannot prompt.
type sshConn struct {
	host    string
	cmd     *exec.Cmd
	in, out *os.File
	exited  chan struct{}
	stderr  tail  // read only after exited is closed
	waitErr error // likewise
}

func dialSSH(u *url.URL) (net.Conn, error) {
	childIn, in, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	out, childOut, err := os.Pipe()
	if err != nil {
		return nil, errors.Join(err, childIn.Close(), in.Close())
	}
	c := &sshConn{host: u.String(), cmd: exec.Command("ssh", sshArgs(u)...), in: in, out: out, exited: make(chan struct{})}
	c.cmd.Stdin, c.cmd.Stdout, c.cmd.Stderr = childIn, childOut, &c.stderr
	c.cmd.WaitDelay = 200 * time.Millisecond // a ControlPersist master keeps stderr open
	err = c.cmd.Start()
	_, _ = childIn.Close(), childOut.Close()
	if err != nil {
		return nil, errors.Join(err, in.Close(), out.Close())
	}
	go func() {
		c.waitErr = c.cmd.Wait()
		close(c.exited)
	}()
	return c, nil
}

func (c *sshConn) Read(p []byte) (int, error) {
	n, err := c.out.Read(p)
	return n, c.explain(err)
}

func (c *sshConn) Write(p []byte) (int, error) {
	n, err := c.in.Write(p)
	return n, c.explain(err)
}

// explain replaces the end of a pipe with what ssh said, if ssh failed.
func (c *sshConn) explain(err error) error {
	if err == nil || errors.Is(err, os.ErrClosed) || errors.Is(err, os.ErrDeadlineExceeded) {
		return err
	}
	select {
	case <-c.exited:
	case <-time.After(2 * time.Second):
		return err
	}
	if !errors.As(c.waitErr, new(*exec.ExitError)) {
		return err
	}
	return unreachableError(fmt.Sprintf("cannot reach the Docker engine at %s: %s (%v); check that ssh logs in without a prompt and can run docker there",
		c.host, oneLine(c.stderr.String()), c.waitErr))
}

func (c *sshConn) Close() error {
	err := errors.Join(c.in.Close(), c.out.Close())
	_ = c.cmd.Process.Kill() // fails only if ssh has already ended
	<-c.exited
	return err
}

func (c *sshConn) LocalAddr() net.Addr  { return &net.UnixAddr{Net: "ssh"} }
func (c *sshConn) RemoteAddr() net.Addr { return &net.UnixAddr{Net: "ssh", Name: c.host} }

func (c *sshConn) SetDeadline(t time.Time) error {
	return errors.Join(c.SetReadDeadline(t), c.SetWriteDeadline(t))
}
func (c *sshConn) SetReadDeadline(t time.Time) error  { return c.out.SetReadDeadline(t) }
func (c *sshConn) SetWriteDeadline(t time.Time) error { return c.in.SetWriteDeadline(t) }
