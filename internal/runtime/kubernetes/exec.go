package kubernetes

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"sync"
	"time"

	"github.com/gorilla/websocket"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/apimachinery/pkg/util/remotecommand"
	"k8s.io/client-go/rest"

	"sallyport/internal/errkind"
)

// An exec is a websocket whose every message starts with a byte that names its channel. client-go's
// executor would spend several goroutines and some 200 KB on each, and every sandbox has one open.

const (
	// execOpenTimeout ends a try to reach a node that is cut off, which the API server keeps up for longer.
	execOpenTimeout = 15 * time.Second
	maxMessageSize  = 32 << 10
	maxComplaint    = 4 << 10
)

var writeBuffers sync.Pool

// exec starts a command in a container. ctx bounds only the opening.
func (c *client) exec(ctx context.Context, podName, container string, command []string, stdin bool, silence time.Duration) (*stream, error) {
	q := request{verb: "get", resource: podExec, name: podName, query: url.Values{
		"container": {container}, "command": command, "stdin": {strconv.FormatBool(stdin)}, "stdout": {"true"}, "stderr": {"true"},
	}}
	built, err := c.build(q)
	if err != nil {
		return nil, err
	}
	limited, cancel := context.WithTimeout(ctx, execOpenTimeout)
	defer cancel()
	defer context.AfterFunc(c.life, cancel)()
	conn, err := c.upgrade(limited, built.URL())
	if err != nil && limited.Err() != nil && ctx.Err() == nil && c.life.Err() == nil {
		return nil, errkind.Unavailable.Errorf("the cluster at %s did not reach the pod %s within %v", c.config.Host, podName, execOpenTimeout)
	} else if err != nil {
		return nil, c.explain(ctx, q, err)
	}
	s := &stream{conn: conn, silence: silence, registry: &c.streams}
	if c.streams.Store(s, true); c.life.Err() != nil {
		_ = s.Close()
		return nil, errClosed
	}
	return s, nil
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(req *http.Request) (*http.Response, error) { return f(req) }

// upgrade opens a websocket, with the certificates, proxy and credentials of any other request.
func (c *client) upgrade(ctx context.Context, target *url.URL) (conn *websocket.Conn, err error) {
	dialer := websocket.Dialer{
		Proxy: c.config.Proxy, Subprotocols: []string{remotecommand.StreamProtocolV5Name},
		WriteBufferSize: maxMessageSize + 1, WriteBufferPool: &writeBuffers,
	}
	if dialer.Proxy == nil {
		dialer.Proxy = utilnet.NewProxierWithNoProxyCIDR(http.ProxyFromEnvironment)
	}
	if dialer.TLSClientConfig, err = c.tls(); err != nil {
		return nil, err
	}
	interrupt := func() bool { return true }
	dialer.NetDialContext = func(_ context.Context, network, address string) (net.Conn, error) {
		raw, err := new(net.Dialer).DialContext(ctx, network, address)
		if err == nil { // the dialer's handshake cannot be cancelled
			interrupt = context.AfterFunc(ctx, func() { _ = raw.Close() })
		}
		return raw, err
	}
	authenticated, err := rest.HTTPWrappersForConfig(c.config, roundTripper(func(req *http.Request) (reply *http.Response, err error) {
		ws := *req.URL
		ws.Scheme = map[string]string{"http": "ws", "https": "wss"}[ws.Scheme]
		if conn, reply, err = dialer.DialContext(context.WithoutCancel(ctx), ws.String(), req.Header); errors.Is(err, websocket.ErrBadHandshake) {
			err = nil // the wrappers renew credentials when they see a 401
		}
		return reply, err
	}))
	if err != nil {
		return nil, err
	}
	reply, err := authenticated.RoundTrip((&http.Request{Method: http.MethodGet, URL: target, Header: http.Header{}}).WithContext(ctx))
	if !interrupt() {
		return nil, ctx.Err()
	} else if err != nil {
		return nil, err
	}
	defer reply.Body.Close()
	if conn == nil {
		return nil, statusOf(reply)
	}
	return conn, nil
}

func statusOf(reply *http.Response) error {
	body, _ := io.ReadAll(reply.Body) // the dialer has kept only its start
	var status metav1.Status
	if json.Unmarshal(body, &status) != nil || status.Code == 0 {
		status = metav1.Status{Code: int32(reply.StatusCode), Message: reply.Status + " " + string(body)}
	}
	return &apierrors.StatusError{ErrStatus: status}
}

// stream is a command's standard input and output. One Read and one Write may run at once, and
// Close interrupts both. Read gives io.EOF only once the command has ended well.
type stream struct {
	conn *websocket.Conn
	// silence is how long a Read or a Write may wait. A partition behind the API server closes
	// nothing, and a ping would only be answered by that server.
	silence  time.Duration
	registry *sync.Map // holds the stream while it is open

	output    io.Reader // the rest of a message on stdout
	complaint []byte    // the start of stderr
	ended     error
}

func (s *stream) Read(p []byte) (n int, err error) {
	for n == 0 && len(p) > 0 && s.ended == nil {
		_ = s.conn.SetReadDeadline(time.Now().Add(s.silence))
		if s.output == nil {
			s.ended = s.nextMessage()
		} else if n, err = s.output.Read(p); errors.Is(err, io.EOF) {
			s.output = nil
		} else if err != nil {
			s.ended = s.broken(err)
		}
	}
	return n, s.ended
}

func (s *stream) nextMessage() error {
	_, message, err := s.conn.NextReader()
	var channel [1]byte
	if err == nil {
		_, err = io.ReadFull(message, channel[:])
	}
	if err != nil {
		return s.broken(err)
	}
	if channel[0] == remotecommand.StreamStdOut {
		s.output = message
		return nil
	}
	data, err := io.ReadAll(io.LimitReader(message, maxComplaint))
	switch {
	case err != nil:
		return s.broken(err)
	case channel[0] == remotecommand.StreamStdErr:
		s.complaint = append(s.complaint, data[:min(len(data), maxComplaint-len(s.complaint))]...)
	case channel[0] == remotecommand.StreamErr && len(data) > 0:
		return s.outcome(data)
	}
	return nil
}

// commandError is the end of a command that ran and failed.
type commandError struct {
	code      int
	complaint string
}

func (e commandError) Error() string { return cmp.Or(e.complaint, fmt.Sprint("exit code ", e.code)) }

func (s *stream) outcome(data []byte) error {
	var status metav1.Status
	if json.Unmarshal(data, &status) != nil {
		status.Message = string(data)
	}
	if status.Status == metav1.StatusSuccess {
		return io.EOF
	}
	if status.Reason == remotecommand.NonZeroExitCodeReason && status.Details != nil && len(status.Details.Causes) > 0 {
		code, _ := strconv.Atoi(status.Details.Causes[0].Message)
		return commandError{code, oneLine(string(s.complaint))}
	}
	return errkind.Unavailable.Errorf("the exec in the pod failed: %s", oneLine(status.Message))
}

// broken does not wrap err, since io.EOF would say that all went well.
func (s *stream) broken(err error) error {
	if timeout, ok := errors.AsType[net.Error](err); ok && timeout.Timeout() {
		return errkind.Unavailable.Errorf("the pod has not answered for %v", s.silence)
	}
	return errkind.Unavailable.Errorf("the connection to the pod was lost: %s", oneLine(err.Error()))
}

func (s *stream) Write(p []byte) (n int, err error) {
	for n < len(p) {
		_ = s.conn.SetWriteDeadline(time.Now().Add(s.silence))
		message, err := s.conn.NextWriter(websocket.BinaryMessage)
		if err != nil {
			return n, s.broken(err)
		}
		piece := p[n:min(len(p), n+maxMessageSize)]
		_, _ = message.Write([]byte{remotecommand.StreamStdIn}) // Close repeats any error
		_, _ = message.Write(piece)
		if err := message.Close(); err != nil {
			return n, s.broken(err)
		}
		n += len(piece)
	}
	return n, nil
}

// keepAlive sends pings until the stream has been closed, since load balancers end a connection
// that has been idle for a minute. Their answers do not count against silence.
func (s *stream) keepAlive(every time.Duration) {
	time.AfterFunc(every, func() {
		if s.conn.WriteControl(websocket.PingMessage, nil, time.Now().Add(s.silence)) == nil {
			s.keepAlive(every)
		}
	})
}

// Close ends the command's input with the connection.
func (s *stream) Close() error {
	if _, open := s.registry.LoadAndDelete(s); !open {
		return nil
	}
	return s.conn.Close()
}
