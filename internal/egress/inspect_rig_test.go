package egress_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"testing"
	"time"

	"sallyport/internal/allowlist"
	"sallyport/internal/ca"
	"sallyport/internal/egress"
	et "sallyport/internal/egress/egresstest"
	"sallyport/internal/proxyconf"
	"sallyport/internal/secret"
)

const (
	realKey = "sk-live/4fA9+zQ7xW2mK8pL5vB3nR6t"
	other   = "other.test"
)

// inspectRig is a rig in which host has a secret, and other is inspected without one.
type inspectRig struct {
	*rig
	version     int // of HTTP, for client
	network     proxyconf.Settings
	inspection  egress.Inspection
	placeholder string
	world       *ca.Issuer     // signs for origins
	trusted     *x509.CertPool // the sandbox's authority, and not the world's
	client      *http.Client
	seen        chan *http.Request // what reached an origin
}

// eachInspected runs test for both kinds of tunnel and each of these versions of HTTP.
func eachInspected(t *testing.T, versions []int, test func(*inspectRig)) {
	for _, w := range tunnels {
		for _, version := range versions {
			t.Run(fmt.Sprint(w, "/http", version), func(t *testing.T) {
				t.Parallel()
				test(newInspectRig(t, w, version))
			})
		}
	}
}

var (
	onlyHTTP1 = []int{1}
	onlyHTTP2 = []int{2}
	both      = []int{1, 2}
)

func newInspectRig(t *testing.T, w way, version int) *inspectRig {
	r := &inspectRig{rig: newRig(t), version: version, placeholder: secret.NewPlaceholder(), seen: make(chan *http.Request, 1000)}
	r.way = w
	names := rules(host, other, "plain.test")
	world := must(ca.Extend(nil, names))
	r.world = must(ca.NewIssuer(world))
	r.network = proxyconf.Settings{
		Spec: allowlist.Spec{
			Mode: allowlist.Allowlist, Allow: append(names, rules(odd)...),
			Requests: []allowlist.RequestRule{{Host: names[1]}},
		},
		DNSServers: []netip.AddrPort{r.upstream.Addr}, UpstreamCA: string(ca.Certificates(world)),
	}
	r.inspection = egress.Inspection{
		Secrets:     []secret.Secret{{Env: "KEY", Hosts: rules(host), Placeholder: r.placeholder, Value: must(secret.NewValue(realKey))}},
		Authorities: must(ca.Extend(nil, names[:2])),
	}
	r.trusted = x509.NewCertPool()
	r.trusted.AppendCertsFromPEM(ca.Certificates(r.inspection.Authorities))
	transport := &http.Transport{
		DialContext:     func(_ context.Context, _, target string) (net.Conn, error) { return r.open(target), nil },
		TLSClientConfig: &tls.Config{RootCAs: r.trusted}, ForceAttemptHTTP2: version == 2, DisableCompression: true,
	}
	r.client = &http.Client{Transport: transport, Timeout: et.Patience}
	t.Cleanup(transport.CloseIdleConnections)
	t.Cleanup(func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		if log := fmt.Sprint(r.records); strings.Contains(log, realKey) {
			t.Errorf("the value is in the log: %s", log)
		}
	})
	r.enforce()
	return r
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func rules(texts ...string) (out []allowlist.Rule) {
	for _, text := range texts {
		out = append(out, must(allowlist.ParseRule(text)))
	}
	return out
}

// enforce puts the rig's settings in force.
func (r *inspectRig) enforce() {
	r.Helper()
	if err := r.Apply(r.network, nil, r.inspection); err != nil {
		r.Fatal(err)
	}
}

// allowOnly replaces the request rules with rules for host, each of them methods and then paths.
func (r *inspectRig) allowOnly(lines ...string) {
	r.network.Requests = nil
	for _, line := range lines {
		rule := allowlist.RequestRule{Host: rules(host)[0]}
		for word := range strings.FieldsSeq(line) {
			if word[0] == '/' {
				rule.Paths = append(rule.Paths, must(allowlist.ParseGlob(word)))
			} else {
				rule.Methods = append(rule.Methods, must(allowlist.ParseMethod(word)))
			}
		}
		r.network.Requests = append(r.network.Requests, rule)
	}
	r.enforce()
}

// serve makes h answer for every name: in the clear on port 80, and over TLS on 443 and 7000.
func (r *inspectRig) serve(h http.HandlerFunc) *et.Origin {
	noted := func(w http.ResponseWriter, req *http.Request) {
		r.seen <- req.Clone(context.Background())
		h(w, req)
	}
	r.route(et.NewWebOrigin(r, noted), ":80")
	leaf := func(name string) (*tls.Certificate, error) { return r.world.Leaf(must(allowlist.ParseHost(name))) }
	return r.route(et.NewSecureOrigin(r, leaf, noted), ":443", ":7000")
}

// send makes a request, whose line is a method and a URL. $KEY stands for the placeholder.
func (r *inspectRig) send(line string, body io.Reader, headers ...string) *http.Response {
	r.Helper()
	method, url, _ := strings.Cut(strings.ReplaceAll(line, "$KEY", r.placeholder), " ")
	req := must(http.NewRequest(method, url, body))
	for _, header := range headers {
		if name, value, _ := strings.Cut(strings.ReplaceAll(header, "$KEY", r.placeholder), ": "); name == "Host" {
			req.Host = value
		} else {
			req.Header.Add(name, value)
		}
	}
	resp, err := r.client.Do(req)
	if err != nil {
		r.Fatal(err)
	}
	r.Cleanup(func() { _ = resp.Body.Close() })
	if resp.TLS != nil && resp.ProtoMajor != r.version {
		r.Fatalf("the reply came in %s", resp.Proto)
	}
	return resp
}

// fetch is send for a reply that must have status. It returns the body.
func (r *inspectRig) fetch(status int, line string, headers ...string) string {
	r.Helper()
	resp := r.send(line, nil, headers...)
	body, err := io.ReadAll(resp.Body)
	if err != nil || resp.StatusCode != status {
		r.Fatalf("%s %q: got %d %q (%v), want %d", line, headers, resp.StatusCode, body, err, status)
	}
	return string(body)
}

// wantRefused is send for a request that must be refused for reason, and reach nobody.
func (r *inspectRig) wantRefused(reason, line string, headers ...string) {
	r.Helper()
	before := len(r.seen)
	if body := r.fetch(http.StatusForbidden, line, headers...); !strings.Contains(body, "Reason: "+reason) || len(r.seen) != before {
		r.Errorf("%s %q: got %q and the origin saw %d requests, want %s and none", line, headers, body, len(r.seen)-before, reason)
	}
}

// openSecure opens TLS to target, for HTTP/1 that is written by hand.
func (r *inspectRig) openSecure(target, name string) *et.Client {
	r.Helper()
	return r.open(target).Secure(&tls.Config{ServerName: name, RootCAs: r.trusted})
}

// wantHeader takes the next request that reached an origin, and checks one of its headers.
func (r *inspectRig) wantHeader(name, want string) *http.Request {
	r.Helper()
	req := receive(r, r.seen)
	if got := req.Header.Get(name); got != strings.ReplaceAll(want, "$KEY", r.placeholder) {
		r.Errorf("%s%s got %s: %q, want %q", req.Host, req.URL, name, got, want)
	}
	return req
}

// wantCut checks that body fails, and not for want of patience.
func (r *inspectRig) wantCut(body io.Reader) {
	r.Helper()
	_, err := io.Copy(io.Discard, body)
	if timeout, ok := err.(interface{ Timeout() bool }); err == nil || ok && timeout.Timeout() {
		r.Errorf("the stream ended with %v, want it cut", err)
	}
}

func wantRead(t testing.TB, from io.Reader, want string) {
	t.Helper()
	got := make([]byte, len(want))
	if n, err := io.ReadFull(from, got); err != nil || string(got) != want {
		t.Fatalf("read %q (%v), want %q", got[:n], err, want)
	}
}

// flush sends text at once.
func flush(w http.ResponseWriter, text string) {
	_, _ = io.WriteString(w, text)
	_ = http.NewResponseController(w).Flush()
}

// hang sends a line, and then nothing until the request is given up.
func hang(w http.ResponseWriter, req *http.Request) {
	flush(w, "open\n")
	select {
	case <-req.Context().Done():
	case <-time.After(2 * et.Patience):
	}
}
