package server

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"sallyport/internal/config"
)

func TestLargeMCPMessagesWaitForTheirKeysTurn(t *testing.T) {
	var s Server
	var got int64
	for _, name := range []string{"busy", "other"} {
		s.mcpServers.Store(name, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { got, _ = io.Copy(io.Discard, r.Body) }))
	}
	request := func(ctx context.Context, name string, size int64) *http.Request {
		ctx = context.WithValue(ctx, clientKey{}, config.Client{Name: name})
		return httptest.NewRequestWithContext(ctx, http.MethodPost, "/mcp", strings.NewReader(strings.Repeat("x", int(size))))
	}
	for range maxLarge {
		if _, err := s.bodies.take(request(t.Context(), "busy", 0)); err != nil {
			t.Fatal(err)
		}
	}
	gone, cancel := context.WithCancel(t.Context())
	cancel()
	for _, c := range []struct {
		ctx        context.Context
		name       string
		size, want int64
	}{{gone, "busy", largeBody, largeBody}, {gone, "busy", largeBody + 1, 0}, {t.Context(), "other", 2 * largeBody, 2 * largeBody}} {
		for _, length := range []int64{c.size, -1} {
			r := request(c.ctx, c.name, c.size)
			r.ContentLength, got = length, 0
			if err := s.serveMCP(httptest.NewRecorder(), r); got != c.want || (err != nil) != (c.want == 0) {
				t.Errorf("%s sent %d bytes with the length %d: %d arrived, %v", c.name, c.size, length, got, err)
			}
		}
	}
}
