package channel

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"sync"
	"syscall"
	"time"

	"sallyport/internal/egress/dial"
	"sallyport/internal/link"
)

// The server speaks first, with the link's four sockets and its
// namespace's counters. After that each byte from the sidecar asks for a connection
// to the agent, and the answer carries one unless the agent cannot be reached.
const (
	greetingFiles = 5
	agentTimeout  = 3 * time.Second
	retryDelay    = 50 * time.Millisecond // when out of descriptors
)

// Server is the sandbox's end of the channel. It holds the sockets for the
// sandbox's whole life, so that no program there can take their ports between two sidecars.
type Server struct {
	channel  *net.UnixListener
	sockets  link.Sockets
	counters *os.File
}

// NewServer returns a server that gives sockets to whoever connects to channel.
func NewServer(channel *net.UnixListener, sockets link.Sockets) (*Server, error) {
	counters, err := os.Open("/proc/thread-self/net/snmp")
	return &Server{channel, sockets, counters}, err
}

// Serve serves one sidecar after another.
func (s *Server) Serve() {
	for {
		stop := s.refuse()
		conn, err := s.channel.AcceptUnix()
		stop()
		if err != nil {
			time.Sleep(retryDelay)
			continue
		}
		s.serveSidecar(conn)
		_ = conn.Close()
	}
}

// refuse resets the sandbox's connections, unread, until stop is called. With no
// sidecar they would otherwise hang.
func (s *Server) refuse() (stop func()) {
	listeners := []*net.TCPListener{s.sockets.Transparent, s.sockets.Explicit, s.sockets.DNSTCP}
	var refusing sync.WaitGroup
	for _, l := range listeners {
		_ = l.SetDeadline(time.Time{})
		refusing.Go(func() {
			for {
				switch conn, err := l.AcceptTCP(); {
				case errors.Is(err, os.ErrDeadlineExceeded):
					return
				case err != nil:
					time.Sleep(retryDelay)
				default:
					_, _ = conn.SetLinger(0), conn.Close()
				}
			}
		})
	}
	return func() {
		for _, l := range listeners {
			_ = l.SetDeadline(time.Unix(1, 0))
		}
		refusing.Wait()
	}
}

func (s *Server) serveSidecar(sidecar *net.UnixConn) {
	err := send(sidecar, s.sockets.Transparent, s.sockets.Explicit, s.sockets.DNSTCP, s.sockets.DNSUDP, s.counters)
	for err == nil {
		if _, err = sidecar.Read(make([]byte, 1)); err != nil {
			return
		}
		dialer := net.Dialer{Timeout: agentTimeout}
		agent, dialErr := dialer.DialTCP(context.Background(), "tcp4", netip.AddrPort{}, netip.AddrPortFrom(link.Sandbox, link.AgentPort))
		if dialErr != nil {
			err = send(sidecar)
			continue
		}
		err = send(sidecar, agent)
		_ = agent.Close()
	}
}

// Client is the sidecar's end of the channel.
type Client struct {
	Sockets  link.Sockets
	counters *os.File

	mu   sync.Mutex // held from a question to its answer
	conn *net.UnixConn
}

// Connect gets the link's sockets from the server to which file is connected. It closes file.
func Connect(file *os.File) (c *Client, err error) {
	c = new(Client)
	if c.conn, err = socketFrom[*net.UnixConn](file, net.FileConn); err != nil {
		return nil, err
	}
	files, err := receive(c.conn)
	if err != nil || len(files) != greetingFiles {
		return nil, errors.Join(errors.New("the link's listeners did not arrive"), err)
	}
	var errs [4]error
	c.Sockets.Transparent, errs[0] = socketFrom[*net.TCPListener](files[0], net.FileListener)
	c.Sockets.Explicit, errs[1] = socketFrom[*net.TCPListener](files[1], net.FileListener)
	c.Sockets.DNSTCP, errs[2] = socketFrom[*net.TCPListener](files[2], net.FileListener)
	c.Sockets.DNSUDP, errs[3] = socketFrom[*net.UDPConn](files[3], net.FilePacketConn)
	c.counters = files[4]
	return c, errors.Join(errs[:]...)
}

// DialAgent has the server connect to the agent, whose port is the only one allowed.
func (c *Client) DialAgent(_ context.Context, port uint16) (dial.Conn, error) {
	if port != link.AgentPort {
		return nil, errors.New("only the sandbox's agent can be dialled")
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if _, err := c.conn.Write([]byte{0}); err != nil {
		return nil, errors.New("the sandbox has ended")
	}
	files, err := receive(c.conn)
	if err != nil || len(files) != 1 {
		return nil, errors.New("the sandbox's agent does not answer")
	}
	conn, err := socketFrom[*net.TCPConn](files[0], net.FileConn)
	if err != nil {
		return nil, err
	}
	return conn, nil
}

// Rejected is link.Rejected for the sandbox's namespace.
func (c *Client) Rejected() (int64, error) {
	snmp, err := io.ReadAll(io.NewSectionReader(c.counters, 0, 64<<10))
	return link.RejectedIn(snmp), err
}

// send passes files, which must stay open meanwhile. Unlike File, SyscallConn
// leaves a socket non-blocking.
func send(conn *net.UnixConn, files ...syscall.Conn) error {
	var fds []int
	for _, file := range files {
		raw, err := file.SyscallConn()
		if err == nil {
			err = raw.Control(func(fd uintptr) { fds = append(fds, int(fd)) })
		}
		if err != nil {
			return err
		}
	}
	return link.SendDescriptors(conn, fds...)
}

func receive(conn *net.UnixConn) (files []*os.File, err error) {
	fds, err := link.ReceiveDescriptors(conn, greetingFiles)
	for _, fd := range fds {
		files = append(files, os.NewFile(uintptr(fd), "passed"))
	}
	return files, err
}

// Listener turns file, which it closes, into the unix listener that it should be.
func Listener(file *os.File) (*net.UnixListener, error) {
	return socketFrom[*net.UnixListener](file, net.FileListener)
}

// socketFrom turns file, which it closes, into the kind of socket that it should be.
func socketFrom[T, Any any](file *os.File, open func(*os.File) (Any, error)) (socket T, err error) {
	defer file.Close()
	opened, err := open(file)
	if err != nil {
		return socket, err
	}
	socket, ok := any(opened).(T)
	if !ok {
		return socket, fmt.Errorf("got a %T in place of a %T", opened, socket)
	}
	return socket, nil
}
