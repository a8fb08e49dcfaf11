package sockets

import (
	"net"
	"os"
	"os/exec"
	"slices"
	"syscall"
	"testing"
)

func TestOwnerIsTheProcessThatHasTheConnection(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	conn, err := net.Dial("tcp", listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	port := conn.LocalAddr().(*net.TCPAddr).AddrPort().Port()
	file, err := conn.(*net.TCPConn).File()
	if err != nil {
		t.Fatal(err)
	}
	child := exec.Command("sh", "-c", "echo; read line", "an argument")
	child.Stdin = file
	if os.Geteuid() == 0 {
		child.Dir, child.SysProcAttr = "/", &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 65534, Gid: 65534}}
	}
	out, _ := child.StdoutPipe()
	if err := child.Start(); err != nil {
		t.Fatal(err)
	}
	file.Close()
	conn.Close()
	_, _ = out.Read(make([]byte, 1))

	if got := Owner(port); !slices.Equal(got.Command, child.Args) || got.Parent != nil {
		t.Errorf("the owner is %q", got)
	}
	served, err := listener.Accept()
	if err != nil {
		t.Fatal(err)
	}
	served.Close()
	_ = child.Wait()
	if got := Owner(port); got.Command != nil {
		t.Errorf("a connection that has ended is owned by %q", got)
	}
}
