package kubetest

import (
	"context"
	"io"
	"net/http"
	"strconv"
	"sync"

	"github.com/gorilla/websocket"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/remotecommand"
)

// Exec is a command that a client has started in a container.
type Exec struct {
	// Context ends, and so does Stdin, when the client has gone or the server is closed.
	Context        context.Context
	Pod, Container string
	Command        []string
	Stdin          io.ReadCloser
	Stdout, Stderr io.Writer
	// Pings has the client's pings, as long as someone waits for them.
	Pings <-chan struct{}
}

func (s *Server) serveExec(w http.ResponseWriter, r *http.Request) {
	if s.Pod(r.PathValue("name")) == nil {
		Fail(w, notFound(keyOf(r)))
		return
	}
	conn, err := (&websocket.Upgrader{Subprotocols: []string{remotecommand.StreamProtocolV5Name}}).Upgrade(w, r, nil)
	if err != nil {
		return
	}
	ctx, cancel := context.WithCancel(s.life)
	defer cancel()
	context.AfterFunc(ctx, func() { _ = conn.Close() })
	pings, answer := make(chan struct{}), conn.PingHandler()
	conn.SetPingHandler(func(data string) error {
		select {
		case pings <- struct{}{}:
		default:
		}
		return answer(data)
	})
	stdin, input := io.Pipe()
	defer stdin.Close()
	go func() {
		defer input.Close()
		defer cancel()
		for {
			_, message, err := conn.ReadMessage()
			if err != nil {
				return
			}
			if len(message) > 1 && message[0] == remotecommand.StreamStdIn {
				_, _ = input.Write(message[1:]) // the command may have closed its input
			}
		}
	}()
	var mu sync.Mutex
	stdout, stderr := channel{conn, &mu, remotecommand.StreamStdOut}, channel{conn, &mu, remotecommand.StreamStdErr}
	_, _ = stdout.Write(nil) // as a real server greets
	status := metav1.Status{Status: metav1.StatusSuccess}
	if run := s.hooks.Load().Exec; run != nil {
		if code := run(Exec{ctx, r.PathValue("name"), r.FormValue("container"), r.URL.Query()["command"], stdin, stdout, stderr, pings}); code != 0 {
			status = metav1.Status{Status: metav1.StatusFailure, Reason: remotecommand.NonZeroExitCodeReason, Details: &metav1.StatusDetails{
				Causes: []metav1.StatusCause{{Type: remotecommand.ExitCodeCauseType, Message: strconv.Itoa(code)}},
			}}
		}
	}
	_, _ = channel{conn, &mu, remotecommand.StreamErr}.Write(encode(status))
}

type channel struct {
	conn *websocket.Conn
	mu   *sync.Mutex
	id   byte
}

func (c channel) Write(p []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := c.conn.WriteMessage(websocket.BinaryMessage, append([]byte{c.id}, p...)); err != nil {
		return 0, err
	}
	return len(p), nil
}
