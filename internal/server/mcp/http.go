package mcp

import (
	"context"
	"fmt"
	"net/http"
	"sync"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"sallyport/api/commands"
)

// MaxSessions bounds the sessions of one handler.
const MaxSessions = 64

const sessionHeader = "Mcp-Session-Id"

type handler struct {
	open   Open
	server *server
	next   http.Handler

	mu       sync.Mutex
	opening  int                 // requests that may each be making a session
	sessions map[string]*session // those that have called a tool, by id
}

// NewHandler serves streamable HTTP to one client, whom the caller has authenticated,
// having checked Host and Origin. A session ends after idle without a request.
func NewHandler(open Open, idle time.Duration) http.Handler {
	h := &handler{open: open, sessions: map[string]*session{}}
	h.server = newServer(h.sessionOf)
	h.next = sdk.NewStreamableHTTPHandler(func(*http.Request) *sdk.Server { return h.server.Server }, &sdk.StreamableHTTPOptions{
		SessionTimeout: idle, MaxRequestBodyBytes: commands.MaxRequest,
		DisableLocalhostProtection: true, // it would refuse advertise_url
	})
	return h
}

func (h *handler) sessionOf(peer *sdk.ServerSession) *session {
	h.mu.Lock()
	defer h.mu.Unlock()
	id := peer.ID()
	if h.sessions[id] == nil {
		s := newSession(context.Background(), h.open)
		h.sessions[id] = s
		go func() {
			_ = peer.Wait() // however it ended
			s.end()
			h.mu.Lock()
			defer h.mu.Unlock()
			delete(h.sessions, id)
		}()
	}
	return h.sessions[id]
}

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	switch id := r.Header.Get(sessionHeader); {
	case id == "" && r.Method == http.MethodPost:
		if !h.admit() {
			http.Error(w, fmt.Sprintf("this key has %d MCP sessions, which is the most; end one, or wait until one is idle", MaxSessions), http.StatusTooManyRequests)
			return
		}
		defer h.admitted()
	case r.Method == http.MethodDelete: // the SDK would wait for a running command
		h.mu.Lock()
		s := h.sessions[id]
		h.mu.Unlock()
		if s != nil {
			s.end()
		}
	}
	h.next.ServeHTTP(w, r)
}

func (h *handler) admit() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	count := h.opening
	for range h.server.Sessions() {
		count++
	}
	if count < MaxSessions {
		h.opening++
	}
	return count < MaxSessions
}

func (h *handler) admitted() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.opening--
}
