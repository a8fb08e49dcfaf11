package server

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/gorilla/websocket"

	"sallyport/internal/sandbox"
)

const (
	pingInterval = 20 * time.Second
	// silence is how long an approver may be unresponsive before it stops counting as one.
	silence     = 50 * time.Second
	maxWatchers = 256
)

// The types of event.
const (
	EventPrompt       = "prompt"
	EventPromptClosed = "prompt_closed"
	EventSandbox      = "sandbox"
	EventRemoved      = "sandbox_removed"
	EventGrants       = "grants"
	EventConnections  = "connections"
	EventRecord       = "record"
	EventReady        = "ready"
	EventPing         = "ping"
	EventResult       = "result"
)

// event is written as Body's object, with one more field for its type.
type event struct {
	Type string
	Body any
}

func (e event) MarshalJSON() ([]byte, error) {
	body, err := json.Marshal(e.Body)
	if err != nil {
		return nil, err
	}
	if string(body) == "{}" {
		return fmt.Appendf(nil, `{"type":%q}`, e.Type), nil
	}
	return fmt.Appendf(nil, `{"type":%q,%s`, e.Type, body[1:]), nil
}

// AnswerMessage is what an approver sends on the websocket.
type AnswerMessage struct {
	Type string `json:"type"` // "answer"
	ID   string `json:"id"`
	Answer
}

// Result is the reply to an AnswerMessage.
type Result struct {
	ID    string `json:"id"`
	Error string `json:"error,omitempty"`
}

func clock(kind string) event { return event{kind, map[string]time.Time{"now": time.Now().UTC()}} }

func (s *Server) eventsOf(c sandbox.Changes) []event {
	var events []event
	for _, p := range c.Closed {
		events = append(events, event{EventPromptClosed, p})
	}
	for _, id := range c.Removed { // first, since an id can be reused
		events = append(events, event{EventRemoved, map[string]string{"id": id}})
	}
	for _, p := range s.advise(c.Prompts) {
		events = append(events, event{EventPrompt, p})
	}
	for _, info := range c.Sandboxes {
		events = append(events, event{EventSandbox, info})
	}
	if c.Grants != nil {
		events = append(events, event{EventGrants, GrantList{c.Grants}})
	}
	for id, open := range c.Connections {
		events = append(events, event{EventConnections, Connections{id, open}})
	}
	for _, r := range c.Records {
		events = append(events, event{EventRecord, r})
	}
	return events
}

// follow sends w's first look, then EventReady, then every change, until ctx ends or send fails.
func (s *Server) follow(ctx context.Context, w *sandbox.Watcher, send func(...event) error) {
	for ready := []event{clock(EventReady)}; ; ready = nil {
		changes, err := w.Next(ctx)
		if err != nil || send(append(s.eventsOf(changes), ready...)...) != nil {
			return
		}
	}
}

// socket is an approver's websocket.
type socket struct {
	*websocket.Conn
	writing sync.Mutex
}

func (c *socket) send(events ...event) error {
	c.writing.Lock()
	defer c.writing.Unlock()
	for _, e := range events {
		_ = c.SetWriteDeadline(time.Now().Add(silence))
		if err := c.WriteJSON(e); err != nil {
			return err
		}
	}
	return nil
}

func (s *Server) events(w http.ResponseWriter, r *http.Request) error {
	defer s.watchers.Add(-1)
	if s.watchers.Add(1) > maxWatchers {
		return failf(http.StatusServiceUnavailable, "%d websockets are open already; close some", maxWatchers)
	}
	if !websocket.IsWebSocketUpgrade(r) {
		return badRequest(errors.New("this route is a websocket"))
	}
	// Before the upgrade, so that connections are held from the moment it succeeds.
	watcher, err := s.Fleet.Watch("", r.URL.Query().Get("observe") != "true")
	if err != nil {
		return err
	}
	defer watcher.Close()
	upgrader := websocket.Upgrader{Subprotocols: []string{subprotocol}, CheckOrigin: s.Site.ownOrigin}
	conn, err := upgrader.Upgrade(w, r, nil)
	if err != nil {
		return nil // Upgrade has replied
	}
	c := &socket{Conn: conn}
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	context.AfterFunc(ctx, func() { _ = c.Close() })
	go c.keepAlive(ctx)
	go func() {
		defer cancel()
		s.follow(ctx, watcher, c.send)
	}()
	s.takeAnswers(c, actor(r))
	return nil
}

// keepAlive sends a ping that a page can see, beside the one that the browser answers.
func (c *socket) keepAlive(ctx context.Context) {
	tick := time.NewTicker(pingInterval)
	defer tick.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-tick.C: // a failure shows as silence
			_ = c.WriteControl(websocket.PingMessage, nil, time.Now().Add(silence))
			_ = c.send(clock(EventPing))
		}
	}
}

func (s *Server) takeAnswers(c *socket, by string) {
	alive := func(string) error { return c.SetReadDeadline(time.Now().Add(silence)) }
	c.SetReadLimit(maxBody)
	c.SetPongHandler(alive)
	for alive("") == nil {
		_, raw, err := c.ReadMessage()
		if err != nil {
			return
		}
		var message AnswerMessage
		decoder := json.NewDecoder(bytes.NewReader(raw))
		decoder.DisallowUnknownFields()
		if err = decoder.Decode(&message); err == nil && message.Type != "answer" {
			err = errors.New(`the only type of message is "answer"`)
		} else if err == nil {
			err = s.answer(message.ID, message.Answer, by)
		}
		result := Result{ID: message.ID}
		if err != nil {
			result.Error = err.Error()
		}
		if c.send(event{EventResult, result}) != nil {
			return
		}
	}
}
