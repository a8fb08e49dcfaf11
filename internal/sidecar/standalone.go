package sidecar

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"slices"
	"time"

	"sallyport/internal/allowlist"
	"sallyport/internal/egress"
	"sallyport/internal/egress/dial"
	"sallyport/internal/proxyconf"
)

// Standalone is the proxy as an ordinary forward proxy, with no sandbox and no
// launcher. It refuses what it would have asked.
type Standalone struct {
	proxy    *egress.Proxy
	listener *net.TCPListener
	backlog  *backlog
}

// Listen opens addr for a proxy with the settings n.
func Listen(addr string, n proxyconf.Settings) (*Standalone, error) {
	l, err := egress.Listen(addr)
	if err != nil {
		return nil, fmt.Errorf("%w; pass a free HOST:PORT to --listen", err)
	}
	s := &Standalone{listener: l, backlog: newBacklog()}
	s.proxy = egress.New(egress.Options{
		Record: s.backlog.addRecord, Bound: func(allowlist.Binding) {}, Dial: dial.TCP, Own: s.isOwn,
		DialHost: func(ctx context.Context, port uint16) (dial.Conn, error) {
			if port == s.Addr().Port() {
				return nil, fmt.Errorf("port %d is the proxy's own", port)
			}
			return dial.Loopback(ctx, port)
		},
	})
	if err := s.Apply(n); err != nil {
		_ = l.Close()
		return nil, err
	}
	return s, nil
}

// Addr returns the address that it listens on.
func (s *Standalone) Addr() netip.AddrPort { return s.listener.Addr().(*net.TCPAddr).AddrPort() }

// Apply replaces the settings, and cuts the connections that n does not allow.
func (s *Standalone) Apply(n proxyconf.Settings) error {
	n.Prompt = false
	n.Limits.Connections = cmp.Or(n.Limits.Connections, proxyconf.DefaultConnections)
	return s.proxy.Apply(n, nil, egress.Inspection{})
}

// Serve runs until ctx ends, and writes each record to out as a line of JSON. A
// slow reader costs records, never the proxy's time.
func (s *Standalone) Serve(ctx context.Context, out io.Writer) error {
	go s.proxy.ServeExplicit(s.listener) //nolint:errcheck // it returns only when closed
	stopped, written := make(chan struct{}), make(chan error, 1)
	go func() { written <- s.writeRecords(out, stopped) }()
	select {
	case err := <-written:
		s.stop()
		return err
	case <-ctx.Done():
	}
	s.stop()
	close(stopped)
	select {
	case err := <-written:
		return err
	case <-time.After(storeTimeout):
		return errors.New("the last records were lost: nothing reads them")
	}
}

func (s *Standalone) stop() {
	_ = s.listener.Close()
	ctx, cancel := context.WithTimeout(context.Background(), storeTimeout)
	defer cancel()
	s.proxy.Stop(ctx)
}

// writeRecords returns on an error, or when it has written all that came before stopped.
func (s *Standalone) writeRecords(out io.Writer, stopped <-chan struct{}) error {
	w := bufio.NewWriterSize(out, 64<<10)
	for last := false; !last; time.Sleep(reportInterval) {
		select {
		case <-stopped:
			last = true
		case <-s.backlog.ready:
		}
		if err := s.writeBacklog(w); err != nil {
			return fmt.Errorf("writing records: %w", err)
		}
	}
	return nil
}

func (s *Standalone) writeBacklog(w *bufio.Writer) error {
	encoder := json.NewEncoder(w)
	for batch := s.backlog.next(); batch != nil; batch = s.backlog.next() {
		for _, r := range batch.Records {
			if err := encoder.Encode(r); err != nil {
				return err
			}
		}
		s.backlog.confirm()
	}
	return w.Flush()
}

// isOwn keeps a request from looping through the proxy.
func (s *Standalone) isOwn(dst netip.AddrPort) bool {
	own := s.Addr()
	switch {
	case dst.Port() != own.Port():
		return false
	case dst.Addr().IsUnspecified():
		return true
	case !own.Addr().IsUnspecified():
		return dst.Addr() == own.Addr().Unmap()
	case allowlist.Classify(dst.Addr()) == allowlist.Loopback:
		return true
	}
	local, err := net.InterfaceAddrs()
	return err != nil || slices.ContainsFunc(local, func(a net.Addr) bool {
		ipNet, ok := a.(*net.IPNet)
		return ok && ipNet.IP.Equal(dst.Addr().AsSlice())
	})
}
