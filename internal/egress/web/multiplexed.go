package web

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"sallyport/internal/egress/gate"
)

// serveStream is serve for a request that shares its connection with others, so
// that whatever ends it must end its stream alone.
func (x *exchange) serveStream(r *http.Request) {
	server := x.session.server
	defer server.streamCount.Add(-1)
	if server.streamCount.Add(1) > maxAllStreams {
		refuse(x.w, x.flow, gate.OverLimit(x.flow.Target, fmt.Sprintf("%d HTTP/2 requests are open already", maxAllStreams), "finish some"))
		return
	}
	var mu sync.Mutex
	over := false // the ResponseWriter may no longer be touched
	defer func() {
		mu.Lock()
		defer mu.Unlock()
		over = true
	}()
	stopCut := context.AfterFunc(x.flow.Context(), func() {
		time.AfterFunc(explainTime, func() {
			mu.Lock()
			defer mu.Unlock()
			if !over {
				_ = http.NewResponseController(x.w).SetWriteDeadline(time.Unix(1, 0)) // resets the stream
			}
		})
	})
	stopWatch := context.AfterFunc(x.client, x.flow.Abandon)
	x.forward(r)
	stopWatch()
	stopCut()
	// It was busy when the idle ones were closed, and its other streams are being cut too.
	if x.conn != nil && !x.flow.MayConnect() {
		_ = x.conn.Close()
	}
	x.flow.End(x.err)
	if x.truncated {
		panic(http.ErrAbortHandler) // resets the stream
	}
}

// meter counts a stream's message, since the connection's bytes cannot be told apart.
func meter(count *atomic.Int64, h http.Header, body io.ReadCloser) io.ReadCloser {
	for name, values := range h {
		for _, value := range values {
			count.Add(int64(len(name) + len(value)))
		}
	}
	if body == nil || body == http.NoBody {
		return body
	}
	return meteredBody{body, count}
}

type meteredBody struct {
	io.ReadCloser
	count *atomic.Int64
}

func (b meteredBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	b.count.Add(int64(n))
	return n, err
}
