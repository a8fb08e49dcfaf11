package release

import (
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/gorilla/websocket"

	"sallyport/e2e/lab"
)

// The first ping takes 20 seconds, which pass while the other tests run.
func TestPingEvent(t *testing.T) {
	u := newUser(t)
	u.serve()
	events := u.admin.dial("GET /v1/events")
	t.Parallel()
	events.await(`{"type": "ping"}`)
	pin(t, "ping.txt", u.facts)
}

// A socket is an open websocket that carries JSON.
type socket struct {
	caller
	route string
	conn  *websocket.Conn

	mu     sync.Mutex
	unread []any
}

// dial opens a websocket, which lasts for the test.
func (c caller) dial(route string, subprotocols ...string) *socket {
	c.t.Helper()
	dialer := websocket.Dialer{Subprotocols: subprotocols}
	conn, reply, err := dialer.Dial("ws"+strings.TrimPrefix(c.base, "http")+strings.TrimPrefix(route, "GET "), c.header)
	if err != nil {
		c.t.Fatalf("%s: %v: %v", route, err, reply)
	}
	c.t.Cleanup(func() { _ = conn.Close() })
	s := &socket{caller: c, route: c.addRequest(route, reply.Request.URL.Query(), ""), conn: conn}
	if conn.Subprotocol() != "" {
		c.facts.Add(s.route, "speaks "+conn.Subprotocol())
	}
	go func() {
		for {
			var event any
			if conn.ReadJSON(&event) != nil {
				return
			}
			s.mu.Lock()
			s.unread = append(s.unread, event)
			s.mu.Unlock()
		}
	}()
	return s
}

// await returns the first unread event that holds all of pattern, and adds its shape.
// Other events add nothing, since which of them come depends on timing.
func (s *socket) await(pattern string) (event any) {
	s.t.Helper()
	want := decode(s.t, pattern)
	lab.Eventually(s.t, "an event like "+pattern, func() bool {
		s.mu.Lock()
		defer s.mu.Unlock()
		i := slices.IndexFunc(s.unread, func(event any) bool { return holds(event, want) })
		if i >= 0 {
			event = s.unread[i]
			s.unread = slices.Delete(s.unread, i, i+1)
		}
		return i >= 0
	})
	s.facts.AddReply(s.route+" event", event)
	return event
}

func (s *socket) send(message string) {
	s.t.Helper()
	lab.Check(s.t, s.conn.WriteMessage(websocket.TextMessage, []byte(message)))
	s.facts.AddRequest(s.route+" message", decode(s.t, message))
}

// holds reports whether value has every field and item that pattern has.
func holds(value, pattern any) bool {
	switch pattern := pattern.(type) {
	case map[string]any:
		object, _ := value.(map[string]any)
		return !slices.ContainsFunc(slices.Collect(maps.Keys(pattern)), func(name string) bool { return !holds(object[name], pattern[name]) })
	case []any:
		list, _ := value.([]any)
		return !slices.ContainsFunc(pattern, func(want any) bool {
			return !slices.ContainsFunc(list, func(item any) bool { return holds(item, want) })
		})
	}
	return value == pattern
}
