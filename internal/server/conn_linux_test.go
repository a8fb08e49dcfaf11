package server_test

import (
	"fmt"
	"net"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	et "sallyport/internal/egress/egresstest"
	"sallyport/internal/server"
)

func TestABlockedStdinEndsWhenItsCallerLeaves(t *testing.T) {
	r := newWorkshop(t)
	r.create(`{"id": "a"}`)
	r.result("a/exec", `{"args": ["sleep", "600"], "process_id": "p", "yield_ms": 0}`)
	l, err := net.Listen("unix", t.TempDir()+"/s")
	r.ok(err)
	var ended atomic.Bool
	s := &http.Server{ConnContext: server.ConnContext, Handler: http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		r.server.Socket().ServeHTTP(w, req)
		ended.Store(true)
	})}
	go s.Serve(l) //nolint:errcheck // it is closed below
	defer s.Close()

	conn, err := net.Dial("unix", l.Addr().String())
	r.ok(err)
	_, err = fmt.Fprintf(conn, "PUT /v1/sandboxes/a/processes/p/stdin HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n", int64(1)<<40)
	for piece := make([]byte, 64<<10); err == nil; _, err = conn.Write(piece) { // until every buffer on the way is full
		r.ok(conn.SetWriteDeadline(time.Now().Add(700 * time.Millisecond)))
	}
	if ended.Load() {
		t.Fatalf("it ended while its caller waited: %v", err)
	}
	r.ok(conn.Close())
	et.Eventually(t, "the request ends", ended.Load)
}
