// Package mcp serves the tools of package mcptools over streamable HTTP, with one sandbox
// for each session.
package mcp

import (
	"context"
	"fmt"
	"net/http"
	"sync"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"sallyport/api/commands"
	"sallyport/internal/mcptools"
)

// MaxSessions bounds the sessions of one handler.
const MaxSessions = 64

const sessionHeader = "Mcp-Session-Id"

type handler struct {
	open   mcptools.Open
	server *sdk.Server
	next   http.Handler

	mu       sync.Mutex
	opening  int                          // requests that may each be making a session
	sessions map[string]*mcptools.Session // those that have called a tool, by id
}

// NewHandler serves streamable HTTP to one client. The caller must authenticate the client, and
// check Host and Origin. A session ends once it has had no request for the time idle.
func NewHandler(open mcptools.Open, idle time.Duration) http.Handler {
	h := &handler{open: open, sessions: map[string]*mcptools.Session{}}
	h.server = mcptools.NewServer(h.sessionOf)
	h.next = sdk.NewStreamableHTTPHandler(func(*http.Request) *sdk.Server { return h.server }, &sdk.StreamableHTTPOptions{
		SessionTimeout: idle, MaxRequestBodyBytes: commands.MaxRequest,
		DisableLocalhostProtection: true, // it would refuse advertise_url
	})
	return h
}

func (h *handler) sessionOf(peer *sdk.ServerSession) *mcptools.Session {
	h.mu.Lock()
	defer h.mu.Unlock()
	id := peer.ID()
	if h.sessions[id] == nil {
		s := mcptools.NewSession(context.Background(), h.open)
		h.sessions[id] = s
		go func() {
			_ = peer.Wait() // however it ended
			s.End()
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
		if !h.beginOpening() {
			http.Error(w, fmt.Sprintf("this key has %d MCP sessions, which is the most; end one, or wait until one is idle", MaxSessions), http.StatusTooManyRequests)
			return
		}
		defer h.endOpening()
	case r.Method == http.MethodDelete: // end the session first, or the SDK would wait for a running command
		h.mu.Lock()
		s := h.sessions[id]
		h.mu.Unlock()
		if s != nil {
			s.End()
		}
	}
	h.next.ServeHTTP(w, r)
}

// beginOpening reports whether there is room for one more session, and if so reserves it
// until endOpening.
func (h *handler) beginOpening() bool {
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

func (h *handler) endOpening() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.opening--
}
