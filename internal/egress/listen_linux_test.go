package egress_test

import (
	"net"
	"testing"

	"golang.org/x/sys/unix"

	"sallyport/internal/egress"
)

func TestAcceptedConnectionsInheritKeepAlives(t *testing.T) {
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	l, err := egress.Listen("127.0.0.1:0")
	check(err)
	defer l.Close()
	client, err := net.Dial("tcp", l.Addr().String())
	check(err)
	defer client.Close()
	conn, err := l.AcceptTCP()
	check(err)
	defer conn.Close()
	raw, err := conn.SyscallConn()
	check(err)
	check(raw.Control(func(fd uintptr) {
		on, _ := unix.GetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_KEEPALIVE)
		if idle, _ := unix.GetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_KEEPIDLE); on == 0 || idle != 15 {
			t.Errorf("keep-alive is %d, after %d s", on, idle)
		}
	}))
}
