package server_test

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"sallyport/api/files"
	et "sallyport/internal/egress/egresstest"
	"sallyport/internal/quota"
	"sallyport/internal/sandbox/sandboxtest"
)

// allRoutes has the patterns of this package and of the provisioner, and the relay's.
func (r *tenants) allRoutes(relay string) []string {
	source, err := os.ReadFile(filepath.Join(sourceDir, "deerflow", "deerflow.go"))
	r.ok(err)
	routes := append(patterns(r.T), "POST /mcp", "GET /mcp", "DELETE /mcp", "POST "+relay+"/v1/shell/exec")
	for _, match := range regexp.MustCompile(`"([A-Z]+ /[^" ]*)"`).FindAllStringSubmatch(string(source), -1) {
		routes = append(routes, match[1])
	}
	if !slices.Contains(routes, "POST /api/sandboxes") {
		r.Fatal("the provisioner's routes were not found")
	}
	return routes
}

// sandboxOf makes the sandbox "a" if there is none, and returns its relay's path.
func (r *tenants) sandboxOf(key string) (relay string) {
	r.Helper()
	r.send(r.clients, "POST /v1/sandboxes", `{"id": "a"}`, key)
	return "/s/a/" + r.Get("a").Stored().RelayToken
}

// serveDirectly calls a listener's handler, with "a" for each wildcard.
func serveDirectly(ctx context.Context, h http.Handler, w http.ResponseWriter, route string, body io.Reader, headers ...string) {
	method, path, _ := strings.Cut(wildcard.ReplaceAllString(route, "a"), " ")
	req := httptest.NewRequestWithContext(ctx, method, "http://localhost"+path, body)
	req.Header = headerOf(append(headers, "Content-Type: application/json", "Accept: application/json, text/event-stream"))
	h.ServeHTTP(w, req)
}

func allocatedBy(work func()) int {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	work()
	runtime.ReadMemStats(&after)
	return int(after.TotalAlloc - before.TotalAlloc)
}

func discardingAgent(*sandboxtest.Instance, uint16) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		_, _ = io.WriteString(w, "{}")
	})
}

// A route leaves a body unread, or passes it on as a stream, or refuses too many values before it decodes any.
func TestNoRouteExpandsItsRequest(t *testing.T) {
	r := tenantsAlone(t) // since allocations are counted
	r.Runtime.Serve(discardingAgent)
	r.server.Stop = func() {}
	streams := regexp.MustCompile(`^PUT .*/(files/content|files/tar|stdin|snapshots/\{name\})$|^POST /s/`)
	refused := regexp.MustCompile(`fields and elements|too large`)
	list := func(n int) string { return `{"files":[` + strings.Repeat("{},", n) + `{}]}` }
	dense, denser, longName := list(200_000), list(1<<20+1), `{"`+strings.Repeat("<", 600_000)+`":1}`
	query := "?path=a"
	longQuery := "?" + strings.Repeat("kind=<,<,<&state=<&", 1000) + "kind=" + strings.Repeat(",<", 10_000)

	for _, route := range r.allRoutes("/s/a/TOKEN") {
		for _, c := range []struct{ query, body string }{{query, dense}, {query, longName}, {longQuery, ""}} {
			listener, many := r.server.Socket(), c.body == dense
			if strings.Contains(route, " /local/") && many {
				c.body = denser
			} else if regexp.MustCompile(` /(mcp|api/|s/|health)`).MatchString(route) {
				listener = r.server.ForClients()
			}
			line := strings.Replace(route, "/s/a/TOKEN", r.sandboxOf(asAlice), 1) + c.query
			body, w := strings.NewReader(c.body), httptest.NewRecorder()
			ctx, hangUp := context.WithCancel(t.Context())
			if strings.HasSuffix(route, "{id}/events") { // which would not end
				hangUp()
			}
			allocated := allocatedBy(func() { serveDirectly(ctx, listener, w, line, body, asAlice) })
			hangUp()
			if most := 10*len(c.body) + 4<<20; allocated > most || w.Body.Len() > 32<<10 && route != "GET /v1/openapi.json" {
				t.Errorf("%s with %.20s%.20s: %d bytes were allocated, and the reply has %d", route, c.query, c.body, allocated, w.Body.Len())
			}
			if read := body.Len() < len(c.body); many && read && !streams.MatchString(route) && !refused.MatchString(w.Body.String()) {
				t.Errorf("%s decodes any number of values: got %d %.200s", route, w.Code, w.Body)
			}
		}
	}
}

func TestBodyMayHaveSomeBytesThatAreNotUTF8(t *testing.T) {
	r := newTenants(t)
	r.Runtime.Serve(discardingAgent)
	r.sandboxOf(asAlice)
	content := func(text string) string { return `{"path": "a", "content": "` + strings.Repeat(text, 1<<20) + `"}` }
	r.ask(200, "POST /v1/sandboxes/a/files/create", content("caf\xe9"), asAlice)
	r.ask(400, "POST /v1/sandboxes/a/files/create", content("\xff\xff"), asAlice)
}

// stalled is a body or a reply that goes no further until its context ends.
type stalled struct {
	http.ResponseWriter
	ctx     context.Context
	reached *atomic.Int64
}

func (s stalled) Read([]byte) (int, error) {
	s.reached.Add(1)
	<-s.ctx.Done()
	return 0, s.ctx.Err()
}

func (s stalled) Write(p []byte) (int, error) { return s.Read(p) }

func TestKeyWithTooManyRequestsIsRefusedOnEveryRouteAndAlone(t *testing.T) {
	r := newTenants(t)
	relay, clients := r.sandboxOf(asAlice), r.server.ForClients()
	ctx, hangUp := context.WithCancel(t.Context())
	var requests sync.WaitGroup
	var reached atomic.Int64
	for range quota.MaxRequests {
		requests.Go(func() {
			serveDirectly(ctx, clients, httptest.NewRecorder(), "POST /v1/sandboxes/a/exec", stalled{nil, ctx, &reached}, asAlice)
		})
	}
	et.Eventually(t, "all are under way", func() bool { return reached.Load() == quota.MaxRequests })
	for _, route := range r.allRoutes(relay) {
		w := httptest.NewRecorder()
		if serveDirectly(t.Context(), clients, w, route, nil, asAlice); w.Code != http.StatusTooManyRequests {
			t.Errorf("%s: got %d", route, w.Code)
		}
	}
	r.ask(201, "POST /v1/sandboxes", `{}`, asBob)
	r.call(200, "GET /v1/sandboxes/a", "")
	hangUp()
	requests.Wait()
	r.ask(200, "GET /v1/sandboxes/a", "", asAlice)
}

// A request of a few bytes can have a reply of many megabytes, which stays in memory until it is read.
func TestUnreadRepliesHoldUpOnlyTheirKeysLargeReplies(t *testing.T) {
	// A read needs 48 MiB of room to begin. Four of these replies leave that much, and five do not.
	const values, held, requests = 80_000, 5, 8
	r := newTenants(t)
	var asked, written atomic.Int64
	large := `{"later": [` + strings.Repeat("0,", values) + "0]}" + strings.Repeat(" ", 1<<20)
	r.Runtime.Serve(func(*sandboxtest.Instance, uint16) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
			if strings.HasSuffix(req.URL.Path, "/read") {
				asked.Add(1)
				_, _ = io.WriteString(w, large)
			} else {
				_, _ = io.WriteString(w, "{}")
			}
		})
	})
	r.sandboxOf(asAlice)
	r.ask(201, "POST /v1/sandboxes", `{"id": "b"}`, asBob)
	ctx, hangUp := context.WithCancel(t.Context())
	var all sync.WaitGroup
	for range requests {
		all.Go(func() {
			w := stalled{httptest.NewRecorder(), ctx, &written}
			serveDirectly(t.Context(), r.server.ForClients(), w, "POST /v1/sandboxes/a/files/read", strings.NewReader("{}"), asAlice)
		})
	}
	et.Eventually(t, "replies are held", func() bool { return asked.Load() == requests && written.Load() >= held })
	r.ask(200, "POST /v1/sandboxes/a/files/stat", "{}", asAlice)
	r.ask(200, "POST /v1/sandboxes/b/files/read", "{}", asBob)
	if n := written.Load(); n != held {
		t.Errorf("%d replies are held", n)
	}
	hangUp()
	all.Wait()
	if n := written.Load(); n != requests {
		t.Errorf("in the end %d replies were written", n)
	}
}

// A reply stays in memory while it is written, and a sandbox chooses what it is made of.
func TestRepliesDoNotGrowOnTheirWay(t *testing.T) {
	const size = 4 << 20
	r := tenantsAlone(t)
	var answer atomic.Value
	r.Runtime.Serve(func(*sandboxtest.Instance, uint16) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(answer.Load().([]byte)) })
	})
	answer.Store([]byte("{}"))
	r.sandboxOf(asAlice)
	controls := `"encoding": "base64", "content": "` + strings.Repeat("AQEB", size/4) + `"`
	for name, c := range map[string]struct{ route, request, answer string }{
		"controls":            {"read", `{}`, `{` + controls + `}`},
		"controls in a batch": {"download", `{"paths": ["a"]}`, `{"files": [{"path": "a", ` + controls + `}]}`},
		"markup":              {"grep", `{}`, `{"matches": [{"text": "` + strings.Repeat("<", size) + `"}]}`},
		"not UTF-8":           {"grep", `{}`, `{"matches": [{"text": "` + strings.Repeat("\xff", size) + `"}]}`},
	} {
		answer.Store([]byte(c.answer))
		w := &measured{ResponseWriter: httptest.NewRecorder()}
		serveDirectly(t.Context(), r.server.ForClients(), w, "POST /v1/sandboxes/a/files/"+c.route, strings.NewReader(c.request), asAlice)
		if w.longest == 0 || w.longest > 2*size {
			t.Errorf("%s: %d bytes were written at once", name, w.longest)
		}
	}
}

// measured notes its longest write.
type measured struct {
	http.ResponseWriter
	longest int
}

func (m *measured) Write(p []byte) (int, error) {
	m.longest = max(m.longest, len(p))
	return len(p), nil
}

func TestContentsArriveWholeWhateverTheyHold(t *testing.T) {
	r := newTenants(t)
	want := files.DownloadResult{Files: []files.Downloaded{
		{Path: "a", Data: files.Data{Content: strings.Repeat("é\x01\"<\\\u2028😀\n", 20_000)}},
		{Path: "empty"},
		{Path: "b", Data: files.DataOf([]byte{0, 0xff})},
	}}
	r.Runtime.Serve(func(*sandboxtest.Instance, uint16) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _ = json.NewEncoder(w).Encode(want) })
	})
	r.sandboxOf(asAlice)
	var got files.DownloadResult
	r.decode(r.ask(200, "POST /v1/sandboxes/a/files/download", `{"paths": ["a", "empty", "b"]}`, asAlice), &got)
	if !slices.Equal(got.Files, want.Files) {
		t.Errorf("got %.100v", got)
	}
}
