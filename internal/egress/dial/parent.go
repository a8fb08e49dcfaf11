package dial

import (
	"bufio"
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"net/url"
	"strconv"

	"sallyport/internal/allowlist"
)

const maxParentReply = 16 << 10

// Parent is an upstream proxy. Its address comes from the user, not the sandbox,
// so it may be private.
type Parent struct {
	host   string
	port   uint16
	tls    *tls.Config // nil for an http parent
	auth   string
	except *allowlist.Policy
}

// StatusError is a parent's refusal to open a tunnel.
type StatusError struct{ Status int }

func (e *StatusError) Error() string {
	if e.Status == http.StatusProxyAuthRequired {
		return "it answered 407: check the credentials in upstream_proxy"
	}
	return fmt.Sprintf("it answered %d %s", e.Status, http.StatusText(e.Status))
}

// NewParent describes the proxy at rawURL. With nil roots, an https parent is
// verified against the system's.
func NewParent(rawURL string, except []allowlist.Rule, roots *x509.CertPool) (*Parent, error) {
	u, err := url.Parse(rawURL)
	if err != nil || u.Hostname() == "" || u.Scheme != "http" && u.Scheme != "https" {
		return nil, errors.New("upstream_proxy is not an http or https URL") // it may hold a password
	}
	p := &Parent{host: u.Hostname(), port: 80, except: allowlist.Compile(allowlist.Spec{Mode: allowlist.Open, Deny: except})}
	if u.Scheme == "https" {
		p.port, p.tls = 443, &tls.Config{ServerName: p.host, RootCAs: roots, MinVersion: tls.VersionTLS12}
	}
	if u.Port() != "" {
		port, err := strconv.ParseUint(u.Port(), 10, 16)
		if err != nil {
			return nil, errors.New("upstream_proxy has a bad port")
		}
		p.port = uint16(port)
	}
	if u.User != nil {
		password, _ := u.User.Password()
		p.auth = "Basic " + base64.StdEncoding.EncodeToString([]byte(u.User.Username()+":"+password))
	}
	return p, nil
}

// Carries reports whether t goes through the parent. A nil Parent carries nothing.
func (p *Parent) Carries(t allowlist.Target) bool {
	return p != nil && t.Host != allowlist.HostGateway && p.except.Decide(t).Reason != allowlist.ReasonDenyRule
}

// Authorize adds the parent's credentials to a request that is addressed to it.
func (p *Parent) Authorize(h http.Header) {
	if p.auth != "" {
		h.Set("Proxy-Authorization", p.auth)
	}
}

// Open connects to the parent itself.
func (p *Parent) Open(ctx context.Context, lookup func(context.Context, string) ([]netip.Addr, error), open Func) (Conn, error) {
	addr, err := netip.ParseAddr(p.host)
	addrs := []netip.Addr{addr.Unmap()}
	if p.host == "localhost" {
		addrs = loopback
	} else if err != nil {
		if addrs, err = lookup(ctx, p.host); err != nil {
			return nil, err
		}
	}
	conn, _, err := open.First(ctx, addrs, p.port)
	if err != nil || p.tls == nil {
		return conn, err
	}
	secured := tls.Client(conn, p.tls)
	if err := secured.HandshakeContext(ctx); err != nil {
		_ = conn.Close()
		return nil, err
	}
	return secured, nil
}

// Tunnel turns conn, from Open, into a connection to t. On an error it closes conn.
func (p *Parent) Tunnel(ctx context.Context, conn Conn, t allowlist.Target) error {
	stop := context.AfterFunc(ctx, func() { _ = conn.Close() })
	err := p.connect(conn, t)
	if !stop() {
		return ctx.Err()
	}
	if err != nil {
		_ = conn.Close()
	}
	return err
}

func (p *Parent) connect(conn Conn, t allowlist.Target) error {
	req := &http.Request{
		Method: http.MethodConnect, URL: &url.URL{Opaque: t.String()}, Host: t.String(),
		Header: http.Header{"User-Agent": {"sallyport"}},
	}
	p.Authorize(req.Header)
	if err := req.Write(conn); err != nil {
		return err
	}
	// A byte at a time, since what follows the head is already the origin's.
	var head []byte
	for one := make([]byte, 1); !bytes.HasSuffix(head, []byte("\n\r\n")) && !bytes.HasSuffix(head, []byte("\n\n")); {
		if len(head) == maxParentReply {
			return errors.New("its reply is too long")
		}
		if _, err := io.ReadFull(conn, one); err != nil {
			return err
		}
		head = append(head, one[0])
	}
	resp, err := http.ReadResponse(bufio.NewReader(bytes.NewReader(head)), req)
	if err != nil {
		return errors.New("its reply is not HTTP")
	}
	_ = resp.Body.Close()
	if resp.StatusCode/100 != 2 {
		return &StatusError{resp.StatusCode}
	}
	return nil
}
