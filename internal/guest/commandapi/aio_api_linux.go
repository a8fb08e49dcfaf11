package commandapi

import (
	"io"
	"net/http"
	"strconv"

	"sallyport/internal/guest/job"
)

const (
	defaultMaxShells = 10
	defaultMaxBashes = 50
	maxSessions      = 1000 // of each kind, whatever is asked

	maxOutput         = 4 << 20   // bytes that a command keeps
	maxOldOutput      = 256 << 10 // and once its result has been given, or another has followed it
	maxSessionCommand = 4 << 10   // bytes of a command's text that its session keeps
)

// aioAPI is the routes and their sessions.
type aioAPI struct {
	host   job.Host
	shells sessionTable[*shellSession]
	bashes sessionTable[*bashSession]
}

// RegisterAIO adds the routes to mux, with AIO's reply for any unknown one under /v1.
func RegisterAIO(mux *http.ServeMux, host job.Host) *aioAPI {
	a := &aioAPI{host: host}
	for pattern, handler := range map[string]http.HandlerFunc{
		"/v1/":            plain(func(*http.Request) (any, error) { return nil, failf(http.StatusNotFound, "Not Found") }),
		"GET /v1/ping":    func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "pong") },
		"GET /v1/sandbox": a.sandbox,

		"POST /v1/shell/exec":            withBody(a.shellExec, "command"),
		"POST /v1/shell/view":            withBody(a.shellView, "id"),
		"POST /v1/shell/wait":            withBody(a.shellWait, "id"),
		"POST /v1/shell/write":           withBody(a.shellWrite, "id", "input", "press_enter"),
		"POST /v1/shell/kill":            withBody(a.shellKill, "id"),
		"POST /v1/shell/sessions/create": withBody(a.shellCreate),
		"POST /v1/shell/sessions/update": withBody(a.shellUpdate, "id"),
		"GET /v1/shell/sessions":         plain(a.shellList),
		"GET /v1/shell/sessions/stats":   plain(a.shellStats),
		"DELETE /v1/shell/sessions":      plain(a.shellDeleteAll),
		"DELETE /v1/shell/sessions/{id}": plain(a.shellDelete),
		"GET /v1/shell/terminal-url":     plain(a.terminalURL),
		"GET /v1/shell/ws":               a.terminal,

		"POST /v1/bash/exec":                withBody(a.bashExec, "command"),
		"POST /v1/bash/output":              withBody(a.bashOutput, "session_id"),
		"POST /v1/bash/write":               withBody(a.bashWrite, "session_id", "input"),
		"POST /v1/bash/kill":                withBody(a.bashKill, "session_id"),
		"POST /v1/bash/sessions/create":     withBody(a.bashCreate),
		"GET /v1/bash/sessions":             plain(a.bashList),
		"POST /v1/bash/sessions/{id}/close": plain(a.bashClose),
	} {
		mux.Handle(pattern, handler)
	}
	return a
}

// Close ends every session.
func (a *aioAPI) Close() {
	a.shells.removeAll()
	a.bashes.removeAll()
}

// Busy reports whether any session is running a command.
func (a *aioAPI) Busy() bool {
	for _, s := range a.shells.all() {
		if s.running() != nil {
			return true
		}
	}
	for _, s := range a.bashes.all() {
		if s.busy() {
			return true
		}
	}
	return false
}

func maxShells(site job.Site) int {
	return sessionCap(site, site.Defaults.MaxShellSessions, "MAX_SHELL_SESSIONS", defaultMaxShells)
}

func maxBashes(site job.Site) int {
	return sessionCap(site, site.Defaults.MaxBashSessions, "MAX_BASH_SESSIONS", defaultMaxBashes)
}

func sessionCap(site job.Site, asked int, variable string, usual int) int {
	if asked <= 0 {
		value, _ := site.Getenv(variable)
		asked, _ = strconv.Atoi(value) // nonsense is the same as nothing
	}
	if asked <= 0 {
		return usual
	}
	return min(asked, maxSessions)
}
