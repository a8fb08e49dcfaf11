package commandapi

import (
	"context"
	"encoding/json"
	"net/http"
	"time"

	"github.com/gorilla/websocket"
	"golang.org/x/sys/unix"

	"sallyport/api/commands"
	"sallyport/internal/agentproto"
	"sallyport/internal/aio"
	"sallyport/internal/guest/httpjson"
	"sallyport/internal/guest/job"
)

const (
	maxTerminalMessage = 1 << 20
	terminalBacklog    = 256 << 10
)

// Any origin will do: a request gets here only with the token, which no browser adds by itself.
var upgrader = websocket.Upgrader{CheckOrigin: func(*http.Request) bool { return true }}

type terminalMessage struct {
	Type      string `json:"type"`
	Data      any    `json:"data"`
	Timestamp int64  `json:"timestamp,omitempty"`
}

// terminalURL gives the websocket's address relative to the API's, since the agent has
// no page to show and does not know how it is reached.
func (a *API) terminalURL(http.ResponseWriter, *http.Request) (any, error) {
	s, err := a.openShell(aio.ShellCreateRequest{})
	if err != nil {
		return nil, err
	}
	defer s.Release()
	return "/v1/shell/ws?session_id=" + s.ID, nil
}

// terminal runs a shell for a person, in a session's directory, for as long as the socket is open.
func (a *API) terminal(w http.ResponseWriter, r *http.Request) (any, error) {
	if !websocket.IsWebSocketUpgrade(r) {
		return nil, httpjson.Errorf(http.StatusBadRequest, "this route is a websocket")
	}
	id := r.URL.Query().Get("session_id")
	s, err := a.shellOrNew(id)
	if err != nil {
		return nil, err
	}
	if id == "" {
		defer a.shells.Remove(s.ID)
	}
	defer s.Release()
	if !s.terminal.CompareAndSwap(false, true) {
		return nil, httpjson.Errorf(http.StatusConflict, "the session already has a terminal; connect without session_id for a new one")
	}
	defer s.terminal.Store(false)
	if conn, err := upgrader.Upgrade(w, r, nil); err == nil { // else Upgrade has replied
		defer conn.Close()
		s.serveTerminal(conn)
	}
	return httpjson.Sent{}, nil
}

func (s *shellSession) serveTerminal(conn *websocket.Conn) {
	attr := s.currentAttr()
	attr.Setenv(map[string]string{"TERM": "xterm-256color"})
	output := job.NewLog(terminalBacklog)
	j, err := job.Start(attr, job.Program{Args: []string{attr.Shell(), "-i"}}, job.Options{Output: output, Terminal: &agentproto.Size{Rows: 24, Cols: 80}})
	if err != nil {
		_ = conn.WriteJSON(terminalMessage{Type: "error", Data: err.Error()})
		return
	}
	defer func() {
		j.Kill(unix.SIGHUP)
		j.Wait(context.Background(), time.After(time.Second))
		j.Stop()
	}()
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	go func() {
		defer cancel()
		readTerminal(conn, j)
	}()
	go func() {
		select {
		case <-s.ended:
		case <-ctx.Done():
		}
		_ = conn.Close() // frees a write that the client is not reading
	}()

	if conn.WriteJSON(terminalMessage{Type: "session_id", Data: s.ID}) != nil || conn.WriteJSON(terminalMessage{Type: "ready", Data: "Terminal ready"}) != nil {
		return
	}
	output.Hold(true, 0)
	defer output.Hold(false, 0)
	err = j.Follow(ctx, job.Offsets{}, commands.Heartbeat, func(c job.Chunk) error {
		return conn.WriteJSON(terminalMessage{Type: "output", Data: string(c.Data)})
	}, func() error {
		now := time.Now().UnixMilli()
		return conn.WriteJSON(terminalMessage{Type: "ping", Data: now, Timestamp: now})
	})
	if err == nil {
		_ = conn.WriteControl(websocket.CloseMessage, websocket.FormatCloseMessage(websocket.CloseNormalClosure, "the shell has ended"), time.Now().Add(time.Second))
	}
}

// readTerminal skips messages that make no sense. It gives up when input would be lost.
func readTerminal(conn *websocket.Conn, j *job.Process) {
	conn.SetReadLimit(maxTerminalMessage)
	for {
		_, raw, err := conn.ReadMessage()
		if err != nil {
			return
		}
		var m struct {
			Type string          `json:"type"`
			Data json.RawMessage `json:"data"`
		}
		var input string
		var size agentproto.Size
		switch {
		case json.Unmarshal(raw, &m) != nil:
		case m.Type == "input" && json.Unmarshal(m.Data, &input) == nil:
			if j.Type(input) != nil && j.Running() {
				return
			}
		case m.Type == "resize" && json.Unmarshal(m.Data, &size) == nil && size.Rows > 0 && size.Cols > 0:
			_ = j.Resize(size) // fails only if the terminal is gone
		}
	}
}
