package egress_test

import (
	"bytes"
	"compress/gzip"
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	et "sallyport/internal/egress/egresstest"
)

// A page that repeats both the value and a guess compresses better the more of the guess is right.
func TestCompressedLengthDoesNotConfirmAGuess(t *testing.T) {
	eachInspected(t, both, func(r *inspectRig) {
		r.serve(func(w http.ResponseWriter, req *http.Request) {
			page := []byte(fmt.Sprintln("the key", req.Header.Get("X-Key"), "may not read", req.Header.Get("X-Guess")))
			if req.Header.Get("Accept-Encoding") == "gzip" {
				var packed bytes.Buffer
				z := gzip.NewWriter(&packed)
				_, _ = z.Write(page)
				_ = z.Close()
				page = packed.Bytes()
				w.Header().Set("Content-Encoding", "gzip")
			}
			w.Header().Set("Content-Type", "text/plain")
			w.Header().Set("Content-Length", fmt.Sprint(len(page)))
			_, _ = w.Write(page)
		})
		for _, method := range []string{"GET", "HEAD"} {
			length := func(guess string) int64 {
				return r.send(method+" "+api, nil, "X-Key: $KEY", "X-Guess: "+guess, "Accept-Encoding: gzip").ContentLength
			}
			if right, wrong := length(realKey[:16]), length(realKey[:8]+"GHJ!MN&P"); right != wrong {
				r.Errorf("%s gave the length %d for a right guess and %d for a wrong one", method, right, wrong)
			}
		}
	})
}

// Some servers do not read a body that the method has no use for, and take it for the next request.
func TestIgnoredBodyIsNotASecondRequest(t *testing.T) {
	const hidden = "DELETE /all HTTP/1.1\r\nHost: " + host + "\r\n\r\n"
	eachInspected(t, both, func(r *inspectRig) {
		leaf, second := must(r.world.Leaf(rules(host)[0].Host)), make(chan string, 10)
		r.raw(func(c *et.Conn) {
			conn := tls.Server(c, &tls.Config{Certificates: []tls.Certificate{*leaf}})
			var next string
			if !strings.Contains(et.ReadHead(conn), "Connection: close") {
				next = et.ReadHead(conn)
			}
			second <- next
			_, _ = io.WriteString(conn, "HTTP/1.1 204 No Content\r\nConnection: close\r\n\r\n")
			_, _ = io.Copy(io.Discard, conn)
		})
		r.allowOnly("GET HEAD OPTIONS WEBSOCKET /page")
		for _, method := range []string{"GET", "HEAD", "OPTIONS"} {
			resp := r.send(method+" "+api+"/page", strings.NewReader(hidden))
			if next := receive(r, second); next != "" || resp.StatusCode != 204 {
				r.Errorf("%s got %d, and the origin went on to read %q", method, resp.StatusCode, next)
			}
		}
		r.openSecure(secure, host).Send(fmt.Sprintf("GET /page HTTP/1.1\r\nHost: %s\r\n%s\r\nContent-Length: %d\r\n\r\n%s",
			host, strings.Join(upgrade, "\r\n"), len(hidden), hidden)).WantReply(403, "uninspectable")
	})
}

func TestOriginsConnectionEndsWithABusyHTTP2Client(t *testing.T) {
	eachInspected(t, onlyHTTP2, func(r *inspectRig) {
		origin, conn := r.serve(hang), r.open(secure)
		r.client.Transport.(*http.Transport).DialContext = func(context.Context, string, string) (net.Conn, error) { return conn, nil }
		for range 20 {
			wantRead(r, r.send("GET "+api, nil).Body, "open\n")
		}
		_ = conn.Close()
		origin.AwaitIdle(r)
	})
}

func TestUnreadHTTP2ReplyIsHeldOnlyInPart(t *testing.T) {
	r := newInspectRig(t, transparent, 2)
	r.client.Transport.(*http.Transport).HTTP2 = &http.HTTP2Config{MaxReceiveBufferPerStream: 64 << 10}
	taken := make(chan int, 1)
	r.serve(func(w http.ResponseWriter, _ *http.Request) {
		flush(w, "open\n")
		total, piece := 0, make([]byte, 64<<10)
		for n := 1; n > 0 && total < 8<<20; total += n {
			_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(time.Second / 2))
			n, _ = w.Write(piece)
		}
		taken <- total
	})
	r.send("GET "+api, nil)
	if total := receive(t, taken); total > 2<<20 {
		t.Errorf("the proxy took %d bytes of a reply that nobody reads", total)
	}
}
