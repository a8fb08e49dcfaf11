package lab

import (
	"encoding/json"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
)

// Engine is a socket in front of the Docker engine, where a test can watch
// calls and make them fail. It never passes on a pull.
type Engine struct {
	// Socket is alone in its directory.
	Socket string

	proxy *httputil.ReverseProxy
	hook  atomic.Pointer[Hook]
}

// A Hook sees each call first, and reports whether it has answered it. Calls
// are concurrent.
type Hook func(w http.ResponseWriter, r *http.Request) (answered bool)

// NewEngine starts an Engine. Call it before NewHome, so that it outlasts the daemon.
func NewEngine(t testing.TB) *Engine {
	t.Helper()
	l := current(t)
	dir := filepath.Join(l.dir, Unique("engine"))
	Check(t, os.Mkdir(dir, 0o755))
	transport := socketTransport(l.socket)
	e := &Engine{Socket: filepath.Join(dir, "docker.sock"), proxy: &httputil.ReverseProxy{
		Rewrite:       func(r *httputil.ProxyRequest) { r.Out.URL.Scheme, r.Out.URL.Host = "http", "docker" },
		Transport:     transport,
		FlushInterval: -1,
		ErrorLog:      log.New(io.Discard, "", 0), // callers hang up on streams all the time
	}}
	listener, err := net.Listen("unix", e.Socket)
	Check(t, err)
	Check(t, os.Chmod(e.Socket, 0o600))
	Give(t, e.Socket)
	server := &http.Server{Handler: http.HandlerFunc(e.serve)}
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(func() {
		_ = server.Close()
		transport.CloseIdleConnections()
	})
	return e
}

// Option points a Home at the Engine.
func (e *Engine) Option() Option { return Env("DOCKER_HOST=unix://" + e.Socket) }

// SetHook replaces the hook.
func (e *Engine) SetHook(hook Hook) { e.hook.Store(&hook) }

func (e *Engine) serve(w http.ResponseWriter, r *http.Request) {
	if hook := e.hook.Load(); hook != nil && (*hook)(w, r) {
		return
	}
	if IsPull(r) {
		EngineError(w, http.StatusNotFound, "pull access denied, repository does not exist or may require 'docker login'")
		return
	}
	e.proxy.ServeHTTP(w, r)
}

// Perform has the engine carry out a call, and drops its reply.
func (e *Engine) Perform(r *http.Request) { e.proxy.ServeHTTP(httptest.NewRecorder(), r) }

// IsPull reports whether a call would make the engine contact a registry.
func IsPull(r *http.Request) bool {
	return strings.HasSuffix(r.URL.Path, "/images/create") && r.URL.Query().Has("fromImage")
}

// EngineError answers a call as the engine does when it fails.
func EngineError(w http.ResponseWriter, status int, message string) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(map[string]string{"message": message})
}
