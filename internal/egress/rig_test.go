package egress_test

import (
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"runtime/pprof"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"sallyport/internal/allowlist"
	"sallyport/internal/approval"
	"sallyport/internal/config"
	"sallyport/internal/egress"
	"sallyport/internal/egress/dial"
	et "sallyport/internal/egress/egresstest"
	"sallyport/internal/record"
)

// public is what names resolve to. Like every address here it is only a key in
// the rig's routes, which all lead to loopback.
const public = "11.0.0.1"

const (
	host    = "allowed.test"
	web     = host + ":80"
	secure  = host + ":443"
	odd     = host + ":7000"
	allowed = `allow_domains: [allowed.test, "allowed.test:7000"]`

	accessDenied  = "\x15\x03\x03\x00\x02\x02\x31"
	internalError = "\x15\x03\x03\x00\x02\x02\x50"
	switching     = "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n"
)

var upgrade = []string{"Connection: Upgrade", "Upgrade: websocket"}

// A way is how a client comes in.
type way string

const (
	transparent way = "transparent"
	connect     way = "connect"
	absolute    way = "absolute"
)

var (
	tunnels  = []way{transparent, connect}
	explicit = []way{connect, absolute}
	everyWay = []way{transparent, connect, absolute}
)

// rig is a proxy with all its listeners, in a world of its own.
type rig struct {
	*testing.T
	*egress.Proxy
	way      way
	upstream *et.DNS

	redirected, explicit, dnsTCP, dnsUDP netip.AddrPort

	mu      sync.Mutex
	routes  map[string]netip.AddrPort
	dialled []string
	records []record.Record
}

// each runs test once for every way, in parallel, under the network settings in policy.
func each(t *testing.T, ways []way, policy string, test func(*rig), options ...func(*egress.Options)) {
	for _, w := range ways {
		t.Run(string(w), func(t *testing.T) {
			t.Parallel()
			r := newRig(t, options...)
			r.way = w
			r.apply(policy)
			test(r)
		})
	}
}

func newRig(t *testing.T, options ...func(*egress.Options)) *rig {
	r := &rig{T: t, way: transparent, upstream: et.NewDNS(t, public), routes: map[string]netip.AddrPort{}}
	o := egress.Options{
		CanAsk: true, Bound: func(allowlist.Binding) {}, Own: func(netip.AddrPort) bool { return false },
		Dial: func(ctx context.Context, dst netip.AddrPort) (dial.Conn, error) { return r.dial(ctx, dst.String()) },
		DialHost: func(ctx context.Context, port uint16) (dial.Conn, error) {
			return r.dial(ctx, fmt.Sprint("host:", port))
		},
		Record: func(rec record.Record) {
			r.mu.Lock()
			defer r.mu.Unlock()
			r.records = append(r.records, rec)
		},
	}
	for _, option := range options {
		option(&o)
	}
	r.Proxy = egress.New(o)
	redirected, explicit, tcp := et.Listen(t), et.Listen(t), et.Listen(t)
	udp, err := net.ListenPacket("udp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	r.redirected, r.explicit, r.dnsTCP = et.AddrOf(redirected), et.AddrOf(explicit), et.AddrOf(tcp)
	r.dnsUDP = netip.MustParseAddrPort(udp.LocalAddr().String())
	go func() { _ = r.ServeTransparent(redirected, original) }()
	go func() { _ = r.ServeExplicit(explicit) }()
	go func() { _ = r.ServeDNS(udp, tcp) }()
	t.Cleanup(func() {
		_ = udp.Close()
		ctx, cancel := context.WithTimeout(context.Background(), et.Patience)
		defer cancel()
		if r.Stop(ctx); ctx.Err() != nil {
			t.Error("a flow never ended")
		}
	})
	return r
}

// original stands in for the firewall: a client starts with where it was headed.
func original(c *net.TCPConn) (netip.AddrPort, error) {
	var b [6]byte
	_, err := io.ReadFull(c, b[:])
	return netip.AddrPortFrom(netip.AddrFrom4([4]byte(b[:])), binary.BigEndian.Uint16(b[4:])), err
}

// headedFor returns what original reads for target.
func (r *rig) headedFor(target string) string {
	t := r.target(target)
	if !t.Host.IsZero() {
		t.Addr, _ = r.Names.Assign(t.Host, true)
	}
	return string(binary.BigEndian.AppendUint16(t.Addr.AsSlice(), t.Port))
}

func (r *rig) target(s string) allowlist.Target {
	t, err := allowlist.ParseTarget(s, 0)
	if err != nil {
		r.Fatal(err)
	}
	return t
}

// apply puts in force the keys of sandbox.network in policy. Nobody is asked unless it says so.
func (r *rig) apply(policy string, grants ...approval.Grant) {
	r.Helper()
	file := filepath.Join(r.TempDir(), "config.yaml")
	yaml := fmt.Sprintf("sandbox: {network: {dns_servers: [%q], %s}}", r.upstream.Addr, policy)
	if err := os.WriteFile(file, []byte(yaml), 0o600); err != nil {
		r.Fatal(err)
	}
	n, _, err := config.LoadNetwork(file, false, os.LookupEnv)
	if n.Prompt = strings.Contains(policy, "approval: prompt"); err == nil {
		err = r.Apply(n.Settings, grants, egress.Inspection{})
	}
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) dial(ctx context.Context, dst string) (dial.Conn, error) {
	r.mu.Lock()
	r.dialled = append(r.dialled, dst)
	to, ok := r.routes[dst]
	r.mu.Unlock()
	if !ok {
		return nil, syscall.ECONNREFUSED
	}
	return dial.TCP(ctx, to)
}

// route makes o answer at each of dsts, where ":80" is that port of public.
func (r *rig) route(o *et.Origin, dsts ...string) *et.Origin {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, dst := range dsts {
		if dst[0] == ':' {
			dst = public + dst
		}
		r.routes[dst] = et.AddrOf(o)
	}
	return o
}

func (r *rig) raw(serve func(*et.Conn)) *et.Origin {
	return r.route(et.NewOrigin(r, serve), ":80", ":443", ":7000")
}

func (r *rig) web(h http.HandlerFunc) *et.Origin {
	return r.route(et.NewWebOrigin(r, h), ":80", ":7000")
}

// open comes in for target by the rig's way.
func (r *rig) open(target string) *et.Client {
	if r.way == transparent {
		return et.Dial(r, r.redirected).Send(r.headedFor(target))
	}
	c := et.Dial(r, r.explicit)
	if r.way == connect {
		return c.Connect(target)
	}
	c.Prefix = "http://" + strings.TrimSuffix(target, ":80")
	return c
}

func (r *rig) get(target string) *et.Client {
	return r.open(target).Request("GET /", strings.TrimSuffix(target, ":80"))
}

// next takes the oldest record that has not been taken.
func (r *rig) next() (rec record.Record) {
	r.Helper()
	et.Eventually(r, "there is a record", func() bool {
		r.mu.Lock()
		defer r.mu.Unlock()
		if len(r.records) == 0 {
			return false
		}
		rec, r.records = r.records[0], r.records[1:]
		return true
	})
	return rec
}

// wantRecord takes a record, whose verdict, reason and error must read as want.
func (r *rig) wantRecord(want string) record.Record {
	r.Helper()
	rec := r.next()
	if got := strings.TrimSpace(rec.Verdict + " " + rec.Reason + " " + rec.Error); got != want {
		r.Fatalf("recorded %q, want %q: %+v", got, want, rec)
	}
	return rec
}

// wantDenied reads a 403 for reason from c, and takes its record.
func (r *rig) wantDenied(c *et.Client, reason string) record.Record {
	r.Helper()
	resp := c.WantReply(http.StatusForbidden, "Reason: "+reason)
	if status := resp.Header.Get("Proxy-Status"); !strings.Contains(status, reason) {
		r.Errorf("Proxy-Status is %q, want it to name %s", status, reason)
	}
	_ = c.Close()
	return r.wantRecord("deny " + reason)
}

// wantDialled checks every address that has been dialled so far.
func (r *rig) wantDialled(want ...string) {
	r.Helper()
	r.mu.Lock()
	defer r.mu.Unlock()
	if got := slices.Compact(slices.Sorted(slices.Values(r.dialled))); !slices.Equal(got, want) {
		r.Errorf("dialled %q, want %q", got, want)
	}
}

// wantSilence checks that nothing at all has left.
func (r *rig) wantSilence() {
	r.Helper()
	r.wantDialled()
	if asked := r.upstream.Asked(); len(asked) > 0 {
		r.Errorf("the resolver was asked about %q", asked)
	}
}

// wantUnseen checks that text has not reached o by the time its connections are closed.
func (r *rig) wantUnseen(o *et.Origin, text string) {
	r.Helper()
	if o.AwaitIdle(r); strings.Contains(o.Received(), text) {
		r.Errorf("%.40q reached the origin", text)
	}
}

// awaitWriters is for an origin that counts its connections, to call before it replies.
// net/http drops a connection whose reply overtakes the goroutine that wrote the request,
// so this waits until every such goroutine is idle.
func awaitWriters() {
	busy := func(stack string) bool {
		return strings.Contains(stack, "(*persistConn).writeLoop") && !strings.Contains(stack, " [select")
	}
	for deadline := time.Now().Add(et.Patience); time.Now().Before(deadline); time.Sleep(time.Millisecond) {
		var stacks strings.Builder
		_ = pprof.Lookup("goroutine").WriteTo(&stacks, 2)
		if !slices.ContainsFunc(strings.Split(stacks.String(), "\n\n"), busy) {
			return
		}
	}
}

// receive waits for a value from an origin's handler.
func receive[T any](t testing.TB, c chan T) T {
	t.Helper()
	et.Eventually(t, "the origin reports", func() bool { return len(c) > 0 })
	return <-c
}
