package client_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"reflect"
	"strconv"
	"strings"
	"testing"

	"github.com/gorilla/websocket"

	"sallyport/api"
	"sallyport/api/commands"
	"sallyport/client"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func want[T comparable](t *testing.T, what string, got, wanted T) {
	t.Helper()
	if got != wanted {
		t.Errorf("%s: got %v, want %v", what, got, wanted)
	}
}

func status[T any](_ T, err error) int { return client.StatusOf(err) }

func mock(t *testing.T, handler http.HandlerFunc) *client.Client {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return must(client.New(server.URL, "token"))
}

func TestNoRedirectIsFollowed(t *testing.T) {
	elsewhere := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("the redirect was followed") }))
	defer elsewhere.Close()
	c := mock(t, func(w http.ResponseWriter, r *http.Request) {
		http.Redirect(w, r, elsewhere.URL, http.StatusTemporaryRedirect)
	})
	want(t, "a request", status(c.Prompts(t.Context())), http.StatusTemporaryRedirect)
	want(t, "the websocket", status(c.Watch(t.Context())), http.StatusTemporaryRedirect)
	if err := c.Call(t.Context(), http.MethodGet, "@"+elsewhere.Listener.Addr().String()+"/", nil, nil); err == nil {
		t.Error("a path changed the host")
	}
}

func TestBadURLsAreRefusedAndNotRepeated(t *testing.T) {
	for _, url := range []string{"", "localhost:8002", "ftp://localhost", "http://", "http://me:hunter2@localhost", "http://localhost/?key=hunter2"} {
		if _, err := client.New(url, "token"); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q gave %v", url, err)
		}
	}
}

func TestRepliesAreBounded(t *testing.T) {
	long := `{"type":"exit","data":"` + strings.Repeat("x", 8000) + `"}` + "\n"
	c := mock(t, func(w http.ResponseWriter, r *http.Request) {
		if !websocket.IsWebSocketUpgrade(r) {
			_, _ = io.WriteString(w, long)
			return
		}
		conn := must(new(websocket.Upgrader).Upgrade(w, r, nil))
		defer conn.Close()
		_ = conn.WriteMessage(websocket.TextMessage, []byte(long))
	})
	for limit, fits := range map[int]bool{5000: false, 9000: true} {
		c.SetMaxReply(limit)
		_, err := c.Prompts(t.Context())
		want(t, "a reply fits", err == nil, fits)
		err = c.Sandbox("a").StreamProcess(t.Context(), "p", func(api.CommandEvent) error { return nil })
		want(t, "a line fits", err == nil, fits)
		events := must(c.Watch(t.Context()))
		_, err = events.Next()
		want(t, "an event fits", err == nil, fits)
		_ = events.Close()
	}
}

func TestStreamWithoutAnExitIsAnError(t *testing.T) {
	for end, message := range map[string]string{"": "unexpected EOF", `{"type":"ex`: "broke", `{"type":"error","error":"it has gone"}`: "it has gone"} {
		c := mock(t, func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, `{"type":"start"}`+"\n"+end) })
		err := c.Sandbox("a").ExecStream(t.Context(), commands.ExecRequest{}, func(api.CommandEvent) error { return nil })
		if err == nil || !strings.Contains(err.Error(), message) {
			t.Errorf("a stream that ends with %q gave %v", end, err)
		}
	}
}

func TestListsAreReadToTheirEnd(t *testing.T) {
	const records = api.MaxRecords + 5
	c := mock(t, func(w http.ResponseWriter, r *http.Request) {
		var page struct {
			api.SandboxList
			api.RecordList
		}
		page.Sandboxes = []api.Sandbox{{ID: r.FormValue("cursor")}}
		if r.FormValue("cursor") == "" {
			page.NextCursor = new("next")
		}
		after, _ := strconv.ParseInt(r.FormValue("after"), 10, 64)
		for id := after + 1; id <= min(after+api.MaxRecords, records); id++ {
			page.Records = append(page.Records, api.Record{ID: id})
		}
		_ = json.NewEncoder(w).Encode(page)
	})
	want(t, "the second page", must(c.Sandboxes(t.Context(), client.SandboxFilter{}))[1].ID, "next")
	want(t, "the last record", must(c.EachRecord(t.Context(), client.LogQuery{}, func(api.Record) error { return nil })), records)
}

func TestWatchEndsWithItsContext(t *testing.T) {
	c := mock(t, func(w http.ResponseWriter, r *http.Request) {
		conn := must(new(websocket.Upgrader).Upgrade(w, r, nil))
		defer conn.Close()
		_, _, _ = conn.ReadMessage()
	})
	ctx, cancel := context.WithCancel(t.Context())
	events := must(c.Watch(ctx))
	cancel()
	if _, err := events.Next(); err == nil {
		t.Error("an event came")
	}
}

func TestHomeWithoutADaemonIsUnreachable(t *testing.T) {
	t.Setenv("SALLYPORT_HOME", t.TempDir())
	c := must(client.Local())
	_, callErr := c.Grants(t.Context())
	_, watchErr := c.Watch(t.Context())
	if !errors.Is(callErr, client.ErrUnreachable) || !errors.Is(watchErr, client.ErrUnreachable) {
		t.Errorf("got %v and %v", callErr, watchErr)
	}
}

// Another module cannot name an internal type, and a library's type would be promised with ours.
func TestExportedAPIHasOnlyPublicTypes(t *testing.T) {
	seen := map[reflect.Type]bool{}
	var check func(reflect.Type, string)
	check = func(typ reflect.Type, via string) {
		root, _, _ := strings.Cut(typ.PkgPath(), "/")
		if strings.Contains(typ.PkgPath(), "sallyport/internal") || strings.Contains(root, ".") {
			t.Errorf("%s exposes %s", via, typ)
		}
		if seen[typ] || root != "" && root != "sallyport" {
			return
		}
		seen[typ] = true
		for method := range typ.Methods() {
			check(method.Type, fmt.Sprint(typ, ".", method.Name))
		}
		switch typ.Kind() {
		case reflect.Func:
			for in := range typ.Ins() {
				check(in, via)
			}
			for out := range typ.Outs() {
				check(out, via)
			}
		case reflect.Pointer, reflect.Slice, reflect.Map:
			check(typ.Elem(), via)
		case reflect.Struct:
			for field := range typ.Fields() {
				if field.IsExported() {
					check(field.Type, fmt.Sprint(typ, ".", field.Name))
				}
			}
		}
	}
	for _, function := range []any{client.New, client.Local, client.ForHome, client.StatusOf} {
		check(reflect.TypeOf(function), "the package")
	}
	want(t, "the walk reaches api's types", seen[reflect.TypeFor[api.Warning]()], true)
}
