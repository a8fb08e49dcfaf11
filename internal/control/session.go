package control

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"net/http"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/gorilla/websocket"
	"github.com/hashicorp/yamux"

	"sallyport/internal/splice"
)

// greeting opens the stream in both directions. Its number changes whenever one
// side could misread the other, which includes any new setting that a sidecar
// must not ignore.
const greeting = "sallyport control 0003\n"

const (
	openTimeout  = 30 * time.Second
	writeTimeout = 30 * time.Second
	// maxDials bounds the connections that the other side may have open through this session.
	maxDials = 1024
	// maxStreams also counts those that the other side ought to have closed. Each can
	// hold a window of bytes, so past it the session ends.
	maxStreams = 4 * maxDials
	// maxUpgrade bounds the sidecar's reply to the websocket's handshake.
	maxUpgrade = 64 << 10
)

// The byte that answers a request for a connection.
const (
	dialOK byte = iota
	dialRefused
	dialFailed
)

// ErrVersion means that the other side speaks another version of this protocol.
var ErrVersion = errors.New("the launcher and its sidecar are of different versions; if proxy_image is set, rebuild that image")

// DialFunc opens a connection that the other side asked for.
type DialFunc func(ctx context.Context, port uint16) (splice.NetConn, error)

// session is what both ends have in common.
type session struct {
	mux *yamux.Session
	ws  *websocket.Conn

	writing sync.Mutex
}

// open greets the other side and sets up the websocket. It closes stream on an error.
func open(ctx context.Context, stream io.ReadWriteCloser, launcher bool) (s *session, err error) {
	ctx, cancel := context.WithTimeout(ctx, openTimeout)
	defer cancel()
	stop := context.AfterFunc(ctx, func() { _ = stream.Close() })
	defer func() {
		if !stop() {
			s, err = nil, ctx.Err()
		}
		if err != nil {
			_ = stream.Close()
		}
	}()
	if err := greet(stream); err != nil {
		return nil, err
	}

	conf := yamux.DefaultConfig()
	conf.LogOutput, conf.MaxStreamWindowSize, conf.ConnectionWriteTimeout = io.Discard, 1<<20, writeTimeout
	start, upgrade := yamux.Server, acceptWebsocket
	if launcher {
		start, upgrade = yamux.Client, dialWebsocket
	}
	s = new(session)
	if s.mux, err = start(gatherFrames(stream), conf); err != nil {
		return nil, err
	}
	if s.ws, err = upgrade(s.mux); err != nil {
		return nil, err
	}
	return s, nil
}

func greet(stream io.ReadWriter) error {
	sent := make(chan error, 1) // both sides speak first, and the stream may have no buffer
	go func() {
		_, err := io.WriteString(stream, greeting)
		sent <- err
	}()
	theirs := make([]byte, len(greeting))
	if _, err := io.ReadFull(stream, theirs); err != nil {
		return fmt.Errorf("the control stream ended: %w", err)
	}
	switch {
	case string(theirs) == greeting:
		return <-sent
	case strings.HasPrefix(string(theirs), "sallyport"):
		return ErrVersion
	}
	return fmt.Errorf("the control stream began with %q", theirs) // as when the engine cannot run the bridge
}

func dialWebsocket(mux *yamux.Session) (*websocket.Conn, error) {
	stream, err := mux.Open()
	if err != nil {
		return nil, err
	}
	conn := &limitedConn{stream, io.LimitedReader{R: stream, N: maxUpgrade}}
	dialer := websocket.Dialer{NetDial: func(string, string) (net.Conn, error) { return conn, nil }}
	ws, _, err := dialer.Dial("ws://sidecar/", nil) //nolint:bodyclose // gorilla's needs no closing
	if err == nil {
		conn.in.N = math.MaxInt64
		ws.SetReadLimit(maxUp)
	}
	return ws, err
}

type limitedConn struct {
	net.Conn
	in io.LimitedReader
}

func (c *limitedConn) Read(p []byte) (int, error) { return c.in.Read(p) }

func acceptWebsocket(mux *yamux.Session) (*websocket.Conn, error) {
	conn, err := mux.Accept()
	if err != nil {
		return nil, err
	}
	w := &hijackable{conn: conn, rw: bufio.NewReadWriter(bufio.NewReader(conn), bufio.NewWriter(conn))}
	req, err := http.ReadRequest(w.rw.Reader)
	if err != nil {
		return nil, err
	}
	upgrader := websocket.Upgrader{Error: func(http.ResponseWriter, *http.Request, int, error) {}}
	ws, err := upgrader.Upgrade(w, req, nil)
	if err == nil {
		ws.SetReadLimit(maxDown)
	}
	return ws, err
}

// hijackable is as much of a ResponseWriter as an upgrade uses.
type hijackable struct {
	http.ResponseWriter
	conn net.Conn
	rw   *bufio.ReadWriter
}

func (h *hijackable) Hijack() (net.Conn, *bufio.ReadWriter, error) { return h.conn, h.rw, nil }

// send closes the session if it fails.
func (s *session) send(message any) {
	s.writing.Lock()
	defer s.writing.Unlock()
	_ = s.ws.SetWriteDeadline(time.Now().Add(writeTimeout))
	if s.ws.WriteJSON(message) != nil {
		s.Close()
	}
}

// Done is closed when the session has ended.
func (s *session) Done() <-chan struct{} { return s.mux.CloseChan() }

// Close ends the session and every connection that it carries.
func (s *session) Close() { _ = s.mux.Close() }

// Dial opens a connection through the other side: from the launcher to a port of
// the sandbox, and from the sidecar to a port on the launcher's loopback.
func (s *session) Dial(ctx context.Context, port uint16) (splice.NetConn, error) {
	stream, err := s.mux.OpenStream()
	if err != nil {
		return nil, err
	}
	conn := &streamConn{Stream: stream}
	stop := context.AfterFunc(ctx, func() { _ = conn.Close() })
	var status [1]byte
	if _, err = stream.Write(binary.BigEndian.AppendUint16(nil, port)); err == nil {
		_, err = io.ReadFull(stream, status[:])
	}
	switch {
	case !stop():
		return nil, ctx.Err()
	case err != nil:
	case status[0] == dialOK:
		return conn, nil
	case status[0] == dialRefused:
		err = syscall.ECONNREFUSED
	default:
		err = errors.New("the connection could not be relayed")
	}
	_ = conn.Close()
	return nil, err
}

// serveDials answers the other side's Dial calls until the session ends.
func (s *session) serveDials(open DialFunc) {
	slots := make(chan struct{}, maxDials)
	for {
		stream, err := s.mux.AcceptStream()
		if err != nil || s.mux.NumStreams() > maxStreams {
			s.Close()
			return
		}
		select {
		case slots <- struct{}{}:
			go func() {
				defer func() { <-slots }()
				serveDial(stream, open)
			}()
		default:
			_ = stream.Close()
		}
	}
}

func serveDial(stream *yamux.Stream, open DialFunc) {
	conn := &streamConn{Stream: stream}
	defer conn.Close()
	ctx, cancel := context.WithTimeout(context.Background(), openTimeout)
	defer cancel()
	_ = stream.SetDeadline(time.Now().Add(openTimeout))
	var port [2]byte
	if _, err := io.ReadFull(stream, port[:]); err != nil {
		return
	}
	local, err := open(ctx, binary.BigEndian.Uint16(port[:]))
	status := dialOK
	if errors.Is(err, syscall.ECONNREFUSED) {
		status = dialRefused
	} else if err != nil {
		status = dialFailed
	}
	_, _ = stream.Write([]byte{status}) // a failure ends the splice at once
	_ = stream.SetDeadline(time.Time{})
	if err == nil {
		_ = splice.Run(conn, local, nil) // both peers have been told
	}
}
