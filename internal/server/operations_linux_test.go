package server_test

import (
	"fmt"
	"io"
	"math"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"sallyport/api"
	"sallyport/internal/agentproto"
	"sallyport/internal/approval"
	"sallyport/internal/inbox"
	"sallyport/internal/runtime"
	"sallyport/internal/sandbox/sandboxtest"
	"sallyport/internal/spec"
)

func TestOperationsFitTheDocument(t *testing.T) {
	r := newWorkshop(t)
	doc, operations := r.document()
	called, process := map[string]bool{}, ""
	call := func(line, body, want string) response {
		t.Helper()
		line = strings.Replace(line, " ./", " /v1/sandboxes/{id}/", 1)
		pattern, _, _ := strings.Cut(line, "?")
		op := operations[pattern]
		if called[pattern] = true; strings.HasPrefix(body, "{") {
			r.wantFit(pattern, op.RequestBody.Value.Content.Get("application/json").Schema, body)
		}
		line = strings.NewReplacer("{id}", "a", "{name}", "saved", "{process}", process).Replace(line)
		resp := r.send(r.clients, line, body, asAlice)
		if resp.StatusCode >= 300 || !strings.Contains(resp.body, want) {
			t.Fatalf("%s: got %d %.300s, want %s", line, resp.StatusCode, resp.body, want)
		}
		if r.wantDocumented(op, resp); strings.HasSuffix(pattern, "/stream") {
			for event := range strings.Lines(resp.body) {
				r.wantFit(pattern, doc.Components.Schemas["CommandEvent"], event)
			}
		}
		return resp
	}
	start := func(body string) {
		var started api.CommandResult
		r.decode(call("POST ./exec", body, `"process_id"`), &started)
		process = started.ProcessID
	}
	call("POST /v1/sandboxes", `{"id": "a", "manifest": {"files": [{"path": "m", "content": "made"}], "environment": {"A": "b"}}}`, `"running"`)
	call("POST ./run_bash", `{"command": "cat m; echo $A >&2; exit 3"}`, `"exit_code":3,`)
	call("POST ./run_python", `{"code": "print(6 * 7)"}`, `"stdout":"42\n"`)
	call("POST ./exec/stream", `{"command": "echo $A"}`, `"data":"b\n"`)
	start(`{"command": "cat", "yield_ms": 0}`)
	r.instance("a").Reaches(unlisted)
	call("GET ./processes", "", process)
	call("POST ./processes/{process}/stdin", `{"input": "x"}`, `"waiting"`)
	call("POST ./processes/{process}/stop", "", `"exit_code":143`)
	start(`{"command": "until rm cue 2>/dev/null; do sleep 0.01; done; echo late", "yield_ms": 0}`)
	call("POST ./files/create", `{"path": "cue", "content": ""}`, "")
	call("GET ./processes/{process}/stream", "", `"blocked":[]`)
	start(`{"args": ["cat"], "process_id": "own", "encoding": "base64", "terminal": true, "max_output_bytes": 100, "yield_ms": 0}`)
	call("PUT ./processes/{process}/stdin?offset=0", "\xff", `"stdin_offset":1`)
	call("POST ./processes/{process}/resize", `{"rows": 30, "cols": 100}`, "")
	call("POST ./processes/{process}/signal", `{"signal": "CONT"}`, "")
	call("POST ./processes/{process}/stop", `{"signal": "HUP", "grace_ms": 60000}`, `"exit_code":129`)
	call("POST ./processes/{process}/stdin", `{"stdout_offset": 0}`, `"encoding":"base64"`)
	call("GET ./processes/{process}/stream?stdout_offset=0", "", `"exit_code":129`)
	call("DELETE ./processes/{process}", "", "")
	call("GET ./network", "", `"host":"unlisted.test"`)
	call("POST ./ports", `{"port": 3000}`, `"127.0.0.1:`)

	call("POST ./manifest", `{"directories": [{"path": "d"}], "ephemeral": ["m"]}`, "")
	call("POST ./files/mkdir", `{"path": "e/f"}`, "")
	call("POST ./files/create", `{"path": "d/a", "content": "one\n"}`, `"bytes":4`)
	call("POST ./files/edit", `{"path": "d/a", "old_string": "one", "new_string": "two"}`, `"replacements":1`)
	call("POST ./files/patch", `{"operations": [{"type": "update_file", "path": "d/a", "diff": "-two\n+three\n"}]}`, `"update_file"`)
	call("PUT ./files/content?path=d/a&append=true", "four", `"bytes":4`)
	call("GET ./files/content?path=d/a", "", "three\nfour")
	call("POST ./files/read", `{"path": "d/a", "max_bytes": 2}`, `"content":"th"`)
	call("POST ./files/stat", `{"path": "d"}`, `"directory"`)
	call("POST ./files/exists", `{"path": "none"}`, `false`)
	call("POST ./files/list", `{}`, `d/a"`)
	call("POST ./files/glob", `{"pattern": "a"}`, `d/a"`)
	call("POST ./files/grep", `{"pattern": "fo+ur"}`, `"line":2`)
	call("POST ./files/upload", `{"files": [{"path": "i", "content": "GIF89a"}, {"path": "d", "content": ""}]}`, `"is_directory"`)
	call("POST ./files/download", `{"paths": ["i", "none"]}`, `"file_not_found"`)
	call("POST ./files/image", `{"path": "i"}`, `"image/gif"`)
	call("PUT ./files/tar?path=e", call("GET ./files/tar?path=d", "", "three").body, `"entries":2`)
	call("POST ./files/rename", `{"path": "i", "to": "j"}`, "")
	call("POST ./files/delete", `{"path": "j"}`, "")
	r.wantFile("a", "e/d/a", "three\nfour")

	call("GET /v1/snapshots", "", `[]`)
	call("POST ./snapshots", `{"name": "saved"}`, `"sandbox_id":"a"`)
	call("PUT /v1/snapshots/{name}", call("GET /v1/snapshots/{name}", "", "").body, `"name":"saved"`)
	call("POST ./restore", `{"snapshot": "saved"}`, `"entries"`)
	call("POST ./resume", "", `"running"`)
	call("GET /v1/snapshots", "", `"client":"alice"`)
	call("DELETE /v1/snapshots/{name}", "", "")

	called["GET /v1/sandboxes/{id}/ports/{port}/tunnel"] = true // by TestATunnelCarriesBytesAndHalfCloses
	for pattern, op := range operations {
		if needsAgent(op) && !called[pattern] {
			t.Errorf("%s is never called", pattern)
		}
		if needsAgent(op) {
			r.wantDocumented(op, r.send(r.clients, wildcard.ReplaceAllString(pattern, "a"), "{}", asAlice))
		}
	}
}

func TestOperationsFailWithACode(t *testing.T) {
	r := newWorkshop(t)
	r.create(`{"id": "a"}`)
	for _, c := range []struct {
		status           int
		line, body, want string
	}{
		{404, "POST processes/none/stdin", "", `"code":"unknown_process"`},
		{400, "POST exec/stream", `{"command": " "}`, `"code":"invalid_request"`},
		{400, "POST exec", `{"command": "id", "usr": "ann"}`, "usr"},
		{404, "POST exec?instance=earlier", `{"command": "id"}`, "sandbox"},
		{404, "GET files/content?path=none", "", `"code":"file_not_found"`},
		{400, "GET files/tar?path=/etc", "", `"code":"invalid_path"`},
		{400, "PUT files/content?path=a&apend=true", "", "apend"},
		{400, "POST snapshots", `{"name": "../x"}`, "cannot name a snapshot"},
		{404, "POST restore", `{"snapshot": "none"}`, `"code":"snapshot_not_found"`},
	} {
		line := strings.Replace(c.line, " ", " /v1/sandboxes/a/", 1)
		if resp := r.ask(c.status, line, c.body, asAlice); !strings.Contains(resp.body, c.want) {
			t.Errorf("%s: got %s, want %s", line, resp.body, c.want)
		}
	}
}

func TestResultsListWhatWasBlocked(t *testing.T) {
	r := newWorkshop(t)
	r.create(`{"id": "a"}`)
	r.create(`{"id": "b"}`)
	box := r.instance("a")
	box.Reaches("before.test:7000")
	r.result("a/run_bash", `{"command": "true"}`)
	started := r.result("a/exec", `{"command": "cat", "yield_ms": 0}`)
	want := func(want ...string) {
		t.Helper()
		result := r.result("a/processes/"+started.ProcessID+"/stdin", `{"yield_ms": 0}`)
		var got []string
		for _, b := range append(started.Blocked, result.Blocked...) {
			got = append(got, fmt.Sprint(b.Host, " ", b.State, " ", b.Reason))
		}
		if !slices.Equal(got, want) || result.Incomplete {
			t.Errorf("got %q (incomplete: %v), want %q", got, result.Incomplete, want)
		}
	}
	// Each burst ends in a refusal that the sidecar has yet to send.
	for _, target := range []string{listed, unlisted, unlisted, "denied.test:7000", "denied.test:7000"} {
		box.Reaches(target)
	}
	r.instance("b").Reaches("others.test:7000")
	want("unlisted.test waiting awaiting_approval", "denied.test refused deny_rule")
	want()

	box.Reaches(unlisted)
	box.Reaches("before.test:7000")
	r.ok(r.Inbox.Answer(r.AwaitPrompt("a", unlisted, 0).ID, inbox.Answer{Allow: true, Scope: approval.Sandbox, By: "a secret name"}))
	r.ok(r.Inbox.Answer(r.AwaitPrompt("a", "before.test:7000", 0).ID, inbox.Answer{Scope: approval.Sandbox}))
	want("unlisted.test allowed awaiting_approval", "before.test refused denied_by_user")
	if resp := r.ask(200, "GET /v1/sandboxes/a/network", "", asAlice); strings.Contains(resp.body, "secret") || strings.Contains(resp.body, "others.test") {
		t.Errorf("the client learns too much: %s", resp.body)
	}

	for i := range 25 {
		box.Reaches(fmt.Sprintf("denied.test:%d", 7000+i))
	}
	if result := r.result("a/processes/"+started.ProcessID+"/stop", ""); len(result.Blocked) != 20 || !result.Incomplete {
		t.Errorf("of 25, got %+v", result.BlockedList)
	}
}

func TestASandboxsBytesAreNeverRenderedNorTakenForWhole(t *testing.T) {
	r := newTenants(t)
	r.Create("a", r.Spec())
	page := "<script>" + strings.Repeat(" ", 1<<20)
	r.Runtime.Serve(func(*sandboxtest.Instance, uint16) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
			w.Header().Set("Content-Type", "text/html")
			w.Header().Set("Set-Cookie", "a=b")
			if strings.HasSuffix(req.URL.Path, "/stream") {
				_, _ = io.WriteString(w, `{"type": "start", "process_id": "p"}`+"\n")
				return
			}
			how := req.URL.Query().Get("path")
			if how == "short" {
				w.Header().Set("Content-Length", fmt.Sprint(len(page)+1))
			}
			_, _ = io.WriteString(w, page)
			switch how {
			case "failed":
				w.Header().Set(http.TrailerPrefix+agentproto.ErrorTrailer, `{"code": "io_error", "message": "no"}`)
			case "broken":
				panic(http.ErrAbortHandler)
			}
		})
	})
	for _, route := range []string{"content", "tar"} {
		resp := r.call(200, "GET /v1/sandboxes/a/files/"+route+"?path=whole", "")
		for name, want := range map[string]string{
			"Content-Type": "application/octet-stream", "Content-Disposition": "attachment", "X-Content-Type-Options": "nosniff",
			"Content-Security-Policy": "sandbox; default-src 'none'", "Set-Cookie": "",
		} {
			if got := resp.Header.Get(name); got != want || resp.body != page {
				t.Errorf("%s: %s is %q, want %q", route, name, got, want)
			}
		}
	}
	for _, route := range []string{
		"files/content?path=short", "files/content?path=broken", "files/tar?path=failed", "files/tar?path=broken", "processes/p/stream",
	} {
		req, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, r.network.URL+"/v1/sandboxes/a/"+route, nil)
		req.Header = headerOf([]string{r.bearer()})
		resp, err := r.network.Client().Do(req)
		r.ok(err)
		if _, err := io.Copy(io.Discard, resp.Body); err == nil {
			t.Errorf("%s looks whole, with status %d", route, resp.StatusCode)
		}
		r.ok(resp.Body.Close())
	}
}

func TestToolSettingsReachTheAgent(t *testing.T) {
	extra := t.TempDir()
	r := newWorkshop(t, func(s *spec.Spec) {
		s.Config.Tools.CommandTimeout, s.Config.Tools.ExtraPaths = 50*time.Millisecond, []string{extra}
	})
	r.create(`{"id": "a"}`)
	if result := r.result("a/run_bash", `{"command": "sleep 60"}`); !result.TimedOut {
		t.Errorf("got %+v", result)
	}
	r.post(200, "a/files/create", `{"path": "`+extra+`/a", "content": ""}`)
	r.post(400, "a/files/create", `{"path": "`+extra+`/../a", "content": ""}`)
}

func TestManifestOutlastsARestart(t *testing.T) {
	r := newWorkshop(t)
	r.create(`{"id": "a", "manifest": {"environment": {"A": "1", "B": "1"}, "ephemeral": ["key"]}}`)
	r.post(204, "a/manifest", `{"environment": {"B": "2"}}`)
	r.post(400, "a/manifest", `{"environment": {"A": "3", "not a name": ""}}`)
	r.post(409, "a/manifest", `{"directories": [{"path": "d"}], "files": [{"path": "d", "content": ""}], "ephemeral": ["half"]}`)
	box := r.instance("a")
	box.Stop(runtime.Exit{}, "")
	r.AwaitState("a", api.StateStopped)
	r.post(410, "a/run_bash", `{"command": "true"}`)
	r.mu.Lock()
	clear(r.agents)
	r.mu.Unlock()
	r.post(200, "a/resume", "")

	if got := r.result("a/run_bash", `{"command": "echo $A$B | tee key half kept"}`).Stdout; got != "12\n" {
		t.Errorf("the variables are %q", got)
	}
	r.post(200, "a/snapshots", "")
	r.create(`{"id": "b", "snapshot": "a"}`)
	r.wantFile("b", "kept", "12\n")
	r.wantFile("b", "key", "")
	r.wantFile("b", "half", "")
}

func TestAFailedFurnishingLeavesNoSandbox(t *testing.T) {
	r := newWorkshop(t)
	r.ask(400, "POST /v1/sandboxes", `{"id": "a", "manifest": {"files": [{"path": "/etc/x", "content": ""}]}}`, asAlice)
	r.ask(404, "POST /v1/sandboxes", `{"id": "a", "snapshot": "none"}`, asAlice)
	if left := r.Fleet.List(); len(left) > 0 {
		t.Errorf("left: %+v", left)
	}
}

func TestSnapshotsResumeAndStayPrivate(t *testing.T) {
	r := newWorkshop(t)
	r.post(404, "a/resume", "")
	r.create(`{"id": "a"}`)
	for _, name := range []string{"first", "second"} {
		r.ok(os.WriteFile(r.in("a", "f"), []byte(name), 0o644))
		r.post(200, "a/snapshots", `{"name": "`+name+`"}`)
	}
	r.ok(os.WriteFile(r.in("a", "f"), []byte("live"), 0o644))
	r.post(200, "a/resume", "")
	r.ask(200, "POST /v1/sandboxes", `{"id": "a", "snapshot": "first"}`, asAlice)
	r.wantFile("a", "f", "live")

	r.ask(204, "DELETE /v1/sandboxes/a", "", asAlice)
	r.ask(201, "POST /v1/sandboxes", `{"id": "bobs"}`, asBob)
	for _, query := range []string{"", "?client=alice"} {
		r.ask(404, "POST /v1/sandboxes/a/resume"+query, "", asBob)
		r.ask(404, "GET /v1/snapshots/second"+query, "", asBob)
		r.ask(404, "POST /v1/sandboxes/bobs/restore"+query, `{"snapshot": "second"}`, asBob)
		r.ask(404, "POST /v1/sandboxes"+query, `{"snapshot": "second"}`, asBob)
		r.ask(204, "DELETE /v1/snapshots/second"+query, "", asBob)
		if resp := r.ask(200, "GET /v1/snapshots"+query, "", asBob); strings.Contains(resp.body, "second") {
			t.Errorf("bob sees %s", resp.body)
		}
	}
	var resumed api.ResumeResult
	if r.decode(r.post(200, "a/resume", ""), &resumed); resumed.Snapshot != "second" {
		t.Errorf("got %+v", resumed)
	}
	r.wantFile("a", "f", "second")

	whole := r.call(200, "GET /v1/snapshots/first?client=alice", "").body
	r.ask(422, "PUT /v1/snapshots/second", whole[:len(whole)-20], asAlice)
	r.post(200, "a/restore", `{"snapshot": "second"}`)
	r.server.Snapshots.MaxCount = 2
	r.ask(507, "PUT /v1/snapshots/third", whole, asAlice)
	r.ask(200, "PUT /v1/snapshots/third", whole, asBob)
}

func TestExposedPorts(t *testing.T) {
	r := newWorkshop(t, func(s *spec.Spec) { s.Config.Tools.ExposedPorts = []uint16{3000, 3001} })
	r.create(`{"id": "a"}`)
	r.post(400, "a/ports", `{"port": 3002}`)
	first := r.post(200, "a/ports", `{"port": 3000}`).body
	if again := r.post(200, "a/ports", `{"port": 3000}`).body; again != first {
		t.Errorf("got %s and then %s", first, again)
	}
	for port := range math.MaxUint16 + 1 {
		r.Ports.Reserved = append(r.Ports.Reserved, uint16(port))
	}
	r.post(503, "a/ports", `{"port": 3001}`)
}
