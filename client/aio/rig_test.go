package aio

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"reflect"
	"strings"
	"sync"
	"testing"

	protocol "sallyport/internal/aio"

	"sallyport/api/aiotypes"
)

const (
	routeCreate = "POST /v1/shell/sessions/create"
	routeExec   = "POST /v1/shell/exec"
	routeDelete = "DELETE /v1/shell/sessions/{id}"
	routeOpen   = "POST /v1/bash/sessions/create"
	routeBash   = "POST /v1/bash/exec"
	routeShut   = "POST /v1/bash/sessions/{id}/close"
	routeInfo   = "GET /v1/sandbox"
	routeRead   = "POST /v1/file/read"
	routeWrite  = "POST /v1/file/write"
	routeList   = "POST /v1/file/list"
	routeGet    = "GET /v1/file/download"
	routeGlob   = "POST /v1/file/glob"
	routeGrep   = "POST /v1/file/grep"

	relayToken = "relay-token"
)

type object = map[string]any

// fake is a scripted AIO server. It checks the relay token of every request,
// and gives a route's scripted replies in order, then its usual one.
type fake struct {
	*Client
	t *testing.T

	mu      sync.Mutex
	script  map[string][]http.HandlerFunc
	bodies  map[string][]object
	history []string          // of session routes, as "exec 1"
	numbers map[string]string // session ids in order of appearance
}

func newFake(t *testing.T) *fake {
	f := &fake{t: t, script: map[string][]http.HandlerFunc{}, bodies: map[string][]object{}, numbers: map[string]string{}}
	verbs := map[string]string{routeCreate: "create", routeExec: "exec", routeDelete: "delete", routeOpen: "open", routeBash: "bash", routeShut: "close"}
	mux := http.NewServeMux()
	for route, usual := range map[string]http.HandlerFunc{
		routeCreate: succeed(nil), routeExec: printed("ok"), routeDelete: succeed(nil), routeOpen: succeed(nil), routeShut: succeed(nil),
		routeBash: succeed(object{"status": "completed", "stdout": "out", "stderr": "err", "exit_code": 3}),
		routeInfo: verbatim(200, `{"success":true,"home_dir":"/home/gem","version":"1.11.0"}`),
		routeRead: succeed(object{"content": "text"}), routeWrite: succeed(nil), routeGet: verbatim(200, "bytes"),
		routeList: listed(false), routeGlob: listed(false), routeGrep: succeed(object{}),
	} {
		mux.HandleFunc(route, func(w http.ResponseWriter, r *http.Request) {
			raw, _ := io.ReadAll(r.Body)
			if r.Header.Get("X-Token") != relayToken || strings.Contains(string(raw)+r.URL.String(), relayToken) {
				t.Errorf("%s: the token must be in the header and nowhere else", route)
			}
			var body object
			_ = json.Unmarshal(raw, &body)
			reply := usual
			f.mu.Lock()
			f.bodies[route] = append(f.bodies[route], body)
			if verb := verbs[route]; verb != "" {
				f.history = append(f.history, verb+" "+f.number(r.PathValue("id"), body["id"], body["session_id"]))
			}
			if next := f.script[route]; len(next) > 0 {
				reply, f.script[route] = next[0], next[1:]
			}
			f.mu.Unlock()
			reply(w, r)
		})
	}
	server := httptest.NewServer(http.StripPrefix("/prefix", mux))
	t.Cleanup(server.Close)
	f.Client = NewClient(nil, server.URL+"/prefix/", http.Header{"X-Token": {relayToken}})
	t.Cleanup(func() { _ = f.Close() })
	return f
}

func (f *fake) number(candidates ...any) string {
	for _, candidate := range candidates {
		if id, _ := candidate.(string); id != "" {
			if f.numbers[id] == "" {
				f.numbers[id] = fmt.Sprint(len(f.numbers) + 1)
			}
			return f.numbers[id]
		}
	}
	return "without an id"
}

func (f *fake) on(route string, replies ...http.HandlerFunc) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.script[route] = append(f.script[route], replies...)
}

func (f *fake) sent(route string) []object {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.bodies[route]
}

// wantSent checks some fields of the latest request; nil stands for an absent one.
func (f *fake) wantSent(route string, want object) {
	f.t.Helper()
	all := f.sent(route)
	for key, value := range want {
		if got := all[len(all)-1][key]; fmt.Sprint(got) != fmt.Sprint(value) {
			f.t.Errorf("%s: %s = %v, want %v", route, key, got, value)
		}
	}
}

func (f *fake) wantHistory(want string) {
	f.t.Helper()
	f.mu.Lock()
	defer f.mu.Unlock()
	if got := strings.Join(f.history, ", "); got != want {
		f.t.Errorf("the server saw\n%s, want\n%s", got, want)
	}
}

func (f *fake) run(cmd Command) Result {
	f.t.Helper()
	result, err := f.Exec(f.t.Context(), cmd)
	wantIs(f.t, err, nil)
	return result
}

// start runs a command in the background.
func (f *fake) start(cmd Command) <-chan error {
	done := make(chan error, 1)
	go func() {
		_, err := f.Exec(f.t.Context(), cmd)
		done <- err
	}()
	return done
}

// stall leaves the route's next request unanswered until its caller gives up.
func (f *fake) stall(route string) <-chan struct{} {
	arrived := make(chan struct{})
	f.on(route, func(_ http.ResponseWriter, r *http.Request) {
		close(arrived)
		<-r.Context().Done()
	})
	return arrived
}

func verbatim(status int, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}
}

func enveloped(status int, e protocol.Envelope[any]) http.HandlerFunc {
	body, _ := json.Marshal(e)
	return verbatim(status, string(body))
}

func succeed(data any) http.HandlerFunc {
	return enveloped(200, protocol.Envelope[any]{Success: true, Data: data})
}

func refuse(status int, message string) http.HandlerFunc {
	return enveloped(status, protocol.Envelope[any]{Message: message})
}

func printed(output string) http.HandlerFunc {
	return succeed(protocol.ShellExecResult{Status: protocol.ShellCompleted, Output: output, ExitCode: new(0)})
}

func listed(truncated bool, paths ...string) http.HandlerFunc {
	result := protocol.FileGlobResult{Truncated: truncated}
	for _, p := range paths {
		result.Files = append(result.Files, aiotypes.FileInfo{Path: p})
	}
	return succeed(result)
}

func endless(w http.ResponseWriter, _ *http.Request) {
	for chunk := make([]byte, 1<<20); ; {
		if _, err := w.Write(chunk); err != nil {
			return
		}
	}
}

func numbered(format string, n int) (names []string) {
	for i := range n {
		names = append(names, fmt.Sprintf(format, i))
	}
	return names
}

func wantIs(t *testing.T, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got error %v, want %v", err, want)
	}
}

func wantMention(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got error %v, want one with %q", err, want)
	}
}

func wantSame[T any](t *testing.T, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}
