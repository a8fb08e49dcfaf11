package egress_test

import (
	"context"
	"io"
	"net"
	"net/http"
	"testing"
	"time"

	"golang.org/x/net/http2"

	et "sallyport/internal/egress/egresstest"
)

// callOrigin echoes a stream and ends with a trailer, as a gRPC server does.
func callOrigin(w http.ResponseWriter, req *http.Request) {
	w.Header().Set("Trailer", "Grpc-Status")
	for one := make([]byte, 1); http.NewResponseController(w).Flush() == nil; {
		n, err := req.Body.Read(one)
		if _, _ = w.Write(one[:n]); err != nil {
			break
		}
	}
	w.Header().Set("Grpc-Status", req.Trailer.Get("Sum"))
}

func TestH2CHoldsEveryStreamToTheName(t *testing.T) {
	for _, target := range []string{web, odd} {
		each(t, tunnels, allowed, func(r *rig) {
			hosts := make(chan string, 8)
			o := r.web(func(w http.ResponseWriter, req *http.Request) {
				hosts <- req.Host
				callOrigin(w, req)
			})
			transport := &http.Transport{
				Protocols:   new(http.Protocols),
				DialContext: func(context.Context, string, string) (net.Conn, error) { return r.open(target).Ready(), nil },
			}
			transport.Protocols.SetUnencryptedHTTP2(true)
			for range 2 { // the second time its headers come from the table
				body, send := io.Pipe()
				req, _ := http.NewRequest(http.MethodPost, "http://"+target+"/pkg.Service/Call", body)
				req.Trailer = http.Header{"Sum": {"7"}}
				resp, err := transport.RoundTrip(req)
				if err != nil {
					r.Fatal(err)
				}
				_, _ = io.WriteString(send, "x")
				_, err = io.ReadFull(resp.Body, make([]byte, 1))
				_ = send.Close()
				if _, _ = io.ReadAll(resp.Body); err != nil || resp.Trailer.Get("Grpc-Status") != "7" {
					r.Fatalf("got the trailers %v (%v)", resp.Trailer, err)
				}
			}
			req, _ := http.NewRequest(http.MethodPost, "http://"+target+"/", nil)
			req.Host = "denied.test"
			if _, err := transport.RoundTrip(req); err == nil {
				r.Error("another authority got a reply")
			}
			rec := r.wantRecord("deny name_mismatch")
			if o.AwaitIdle(r); rec.Protocol != "h2c" || len(hosts) != 2 {
				r.Errorf("the origin served %d calls; recorded %+v", len(hosts), rec)
			}
		})
	}
}

func TestDrippedH2CIsStillFiltered(t *testing.T) {
	const settings, nameless = "\x00\x00\x00\x04\x00\x00\x00\x00\x00", "\x00\x00\x03\x01\x05\x00\x00\x00\x01\x82\x86\x84"
	each(t, tunnels, allowed, func(r *rig) {
		o := r.raw(et.Echo)
		c := r.open(odd).Ready().Send("PR").Want("PR")
		c.Send(http2.ClientPreface[2:] + settings).Want(http2.ClientPreface[2:] + settings)
		c.Send(nameless).WantReset()
		r.wantRecord("deny wrong_protocol")
		r.wantUnseen(o, nameless[:9])
	}, handshake(200*time.Millisecond))
}
