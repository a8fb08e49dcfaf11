package commandapi

import (
	"io"
	"net/http"
	"slices"

	"sallyport/api/commands"
	"sallyport/internal/agentproto"
	"sallyport/internal/guest/httpjson"
	"sallyport/internal/guest/job"
	"sallyport/internal/guest/proc"
)

// Sandbox is what the routes need from the agent. Its first two methods fail until the
// agent has its defaults.
type Sandbox interface {
	// Describe returns the default user's attributes, for information only.
	Describe() (proc.Attr, error)
	// AttrFor returns the attributes to start processes with. The user "" is the default one.
	AttrFor(user string) (proc.Attr, error)
	// Busy reports whether a command that did not come through these routes is running.
	Busy() bool
}

// API is the routes, and the commands and sessions that they have started.
type API struct {
	sandbox   Sandbox
	processes *processTable
	scopes    job.Table[*scope]
	shells    job.Table[*shellSession]
	bashes    job.Table[*bashSession]
}

// Register adds the routes to mux, with AIO's reply for any unknown one under /v1.
func Register(mux *http.ServeMux, sandbox Sandbox) *API {
	a := &API{sandbox: sandbox, processes: newProcessTable()}
	const get, post = "GET " + agentproto.CommandsPrefix, "POST " + agentproto.CommandsPrefix
	const put, del = "PUT " + agentproto.CommandsPrefix, "DELETE " + agentproto.CommandsPrefix
	httpjson.Format(execFormat).Register(mux, map[string]httpjson.Route{
		post + "exec":                  execRoute(a.exec),
		post + "exec/stream":           execRoute(a.execStream),
		post + "run_bash":              execRoute(a.runBash),
		post + "run_python":            execRoute(a.runPython),
		post + "processes/{id}/stdin":  execRoute(a.write),
		post + "processes/{id}/stop":   execRoute(a.stop),
		put + "processes/{id}/stdin":   a.feed,
		post + "processes/{id}/signal": execRoute(a.signal),
		post + "processes/{id}/resize": execRoute(a.resize),
		del + "processes/{id}":         a.remove,
		get + "level":                  level,
		get + "processes/{id}/stream":  a.stream,
		get + "processes":              a.list,
		get + "activity":               a.activity,
	})
	mux.HandleFunc("GET /v1/ping", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "pong") })
	httpjson.Format(aioFormat).Register(mux, map[string]httpjson.Route{
		"/v1/":            notFound,
		"GET /v1/sandbox": a.describeSandbox,

		"POST /v1/shell/exec":            aioRoute(a.shellExec, "command"),
		"POST /v1/shell/view":            aioRoute(a.shellView, "id"),
		"POST /v1/shell/wait":            aioRoute(a.shellWait, "id"),
		"POST /v1/shell/write":           aioRoute(a.shellWrite, "id", "input", "press_enter"),
		"POST /v1/shell/kill":            aioRoute(a.shellKill, "id"),
		"POST /v1/shell/sessions/create": aioRoute(a.shellCreate),
		"POST /v1/shell/sessions/update": aioRoute(a.shellUpdate, "id"),
		"GET /v1/shell/sessions":         a.shellList,
		"GET /v1/shell/sessions/stats":   a.shellStats,
		"DELETE /v1/shell/sessions":      a.shellDeleteAll,
		"DELETE /v1/shell/sessions/{id}": a.shellDelete,
		"GET /v1/shell/terminal-url":     a.terminalURL,
		"GET /v1/shell/ws":               a.terminal,

		"POST /v1/bash/exec":                aioRoute(a.bashExec, "command"),
		"POST /v1/bash/output":              aioRoute(a.bashOutput, "session_id"),
		"POST /v1/bash/write":               aioRoute(a.bashWrite, "session_id", "input"),
		"POST /v1/bash/kill":                aioRoute(a.bashKill, "session_id"),
		"POST /v1/bash/sessions/create":     aioRoute(a.bashCreate),
		"GET /v1/bash/sessions":             a.bashList,
		"POST /v1/bash/sessions/{id}/close": a.bashClose,
	})
	return a
}

// Close ends every command and session.
func (a *API) Close() {
	a.shells.Clear()
	a.bashes.Clear()
	a.processes.clear()
	a.scopes.Clear()
}

func (a *API) activity(http.ResponseWriter, *http.Request) (any, error) {
	busy := a.sandbox.Busy() ||
		slices.ContainsFunc(a.processes.listed(), (*process).Running) ||
		slices.ContainsFunc(a.shells.All(), func(s *shellSession) bool { return s.running() != nil }) ||
		slices.ContainsFunc(a.bashes.All(), func(s *bashSession) bool { return len(s.running()) > 0 })
	return commands.Activity{Busy: busy}, nil
}
