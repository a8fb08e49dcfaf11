package release

import (
	"net/http"
	"testing"
)

// TestRelay calls the routes that the holder of a sandbox's URL reaches: AIO's, and the agent's own.
func TestRelay(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.serve()
	u.client.quiet().text(201, "POST /v1/sandboxes", `{"id": "box"}`)
	base := field[string](t, u.client.quiet().json(200, "POST /v1/sandboxes/{box}/relay", ""), "url")
	c := caller{t: t, facts: u.facts, base: base, header: http.Header{}}

	callCommands(c, "/v1/ext/")
	callFiles(c, "/v1/ext/", 200)
	c.text(200, "GET /v1/ext/activity", "")
	c.text(200, "POST /v1/ext/files/manifest", manifest)
	c.text(200, "PUT /v1/ext/files/snapshot", c.text(200, "GET /v1/ext/files/snapshot?gzip=true", ""))

	c.text(200, "GET /v1/ping", "")
	// Which interpreters and ports it lists depends on the machine.
	about := field[map[string]any](t, c.quiet().json(200, "GET /v1/sandbox", ""))
	delete(field[map[string]any](t, about, "detail"), "runtime")
	delete(field[map[string]any](t, about, "detail", "system"), "occupied_ports")
	u.facts.AddReply("GET /v1/sandbox 200 reply", about)
	callAIOShells(c)
	callAIOFiles(c)
	pin(t, "relay.txt", u.facts)
}

func callAIOShells(c caller) {
	c.all("/v1/shell/", []call{
		{200, "POST sessions/create", `{"id": "one", "exec_dir": "/tmp"}`},
		{200, "POST sessions/update", `{"id": "one", "no_change_timeout": 100}`},
		{200, "POST exec", `{"command": "echo hi"}`},
		{422, "POST exec", `{}`},
		{200, "POST view", `{"id": "one"}`},
		{200, "POST exec", `{"id": "one", "command": "echo hi"}`},
		{200, "POST wait", `{"id": "one", "seconds": 50}`},
		{200, "POST view", `{"id": "one"}`},
		{200, "POST exec", `{"id": "one", "command": "cat", "async_mode": true}`},
		{200, "POST write", `{"id": "one", "input": "x", "press_enter": true}`},
		{200, "POST kill", `{"id": "one"}`},
		{200, "GET sessions/stats", ""},
		{200, "GET terminal-url", ""},
	})
	terminal := c.dial("GET /v1/shell/ws")
	terminal.await(`{"type": "session_id"}`)
	terminal.await(`{"type": "ready"}`)
	terminal.send(`{"type": "input", "data": "true\n"}`)
	terminal.await(`{"type": "output"}`)
	c.quiet().text(200, "DELETE /v1/shell/sessions", "") // those with random ids, which are keys in the list
	c.all("/v1/shell/", []call{
		{200, "POST sessions/create", `{"id": "two"}`},
		{200, "GET sessions", ""},
		{200, "DELETE sessions/{two}", ""},
		{200, "DELETE sessions", ""},
	})
	c.all("/v1/bash/", []call{
		{200, "POST sessions/create", `{"session_id": "one", "exec_dir": "/tmp"}`},
		{200, "POST exec", `{"session_id": "one", "command": "echo out; echo err >&2"}`},
		{200, "POST output", `{"session_id": "one"}`},
		{200, "GET sessions", ""},
		{200, "POST exec", `{"session_id": "one", "command": "cat", "async_mode": true}`},
		{200, "POST write", `{"session_id": "one", "input": "x"}`},
		{200, "POST kill", `{"session_id": "one"}`},
		{200, "POST sessions/{one}/close", ""},
	})
}

func callAIOFiles(c caller) {
	c.all("/v1/file/", []call{
		{200, "POST write", `{"file": "/tmp/aio/a.txt", "content": "one\ntwo\n"}`},
		{200, "POST read", `{"file": "/tmp/aio/a.txt"}`},
		{200, "POST read", `{"file": "/tmp/aio/missing"}`},
		{200, "POST replace", `{"file": "/tmp/aio/a.txt", "old_str": "one", "new_str": "three"}`},
		{200, "POST search", `{"file": "/tmp/aio/a.txt", "regex": "two"}`},
		{200, "POST find", `{"path": "/tmp/aio", "glob": "*.txt"}`},
		{200, "POST list", `{"path": "/tmp/aio", "include_permissions": true}`},
		{200, "POST glob", `{"path": "/tmp/aio", "pattern": "*.txt"}`},
		{200, "POST grep", `{"path": "/tmp/aio", "pattern": "two", "context_before": 1}`},
		{200, "POST str_replace_editor", `{"command": "str_replace", "path": "/tmp/aio/a.txt", "old_str": "two", "new_str": "four"}`},
		{200, "GET download?path=/tmp/aio/a.txt", ""},
		{404, "GET download?path=/tmp/aio/missing", ""},
	})
	c.with("Content-Type", "multipart/form-data; boundary=b").text(200, "POST /v1/file/upload",
		"--b\r\nContent-Disposition: form-data; name=path\r\n\r\n/tmp/aio/up\r\n"+
			"--b\r\nContent-Disposition: form-data; name=file; filename=up\r\n\r\ntext\r\n--b--\r\n")
}
