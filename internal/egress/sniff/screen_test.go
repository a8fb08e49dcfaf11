package sniff_test

import (
	"bufio"
	"bytes"
	"cmp"
	"io"
	"net"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"

	"sallyport/internal/allowlist"
	et "sallyport/internal/egress/egresstest"
	"sallyport/internal/egress/sniff"
)

// scripted is a client that sends unread as script says, and then its end. Each byte of the
// script is the size of one read, or 0 for a silence that outlasts any deadline.
type scripted struct {
	net.Conn
	unread, script []byte
	deadline       time.Time
	idleReads      int // that brought no byte
}

func (c *scripted) SetReadDeadline(t time.Time) error {
	c.deadline = t
	return nil
}

func (c *scripted) Read(p []byte) (int, error) {
	if len(c.script) > 0 {
		size := int(c.script[0])
		c.script = c.script[1:]
		if size == 0 && !c.deadline.IsZero() {
			return 0, os.ErrDeadlineExceeded
		}
		p = p[:min(len(p), max(size, 1))]
	}
	if len(c.unread) == 0 {
		c.idleReads++
		return 0, io.EOF
	}
	n := copy(p, c.unread)
	c.unread = c.unread[n:]
	return n, nil
}

// The bits of a fuzzed connection's kind.
const (
	byConnect = 1 << iota
	held      // the policy would ask, so the preview waits on every port
	inspected
	port80
	port443
)

// screen calls an Opening as a connection of this kind does. It returns what reached the
// server unread, and how the client's bytes go on: "tunnel", "http", "tls" or "refused".
func screen(o *sniff.Opening, client io.Reader, target allowlist.Target, kind uint8) (forwarded []byte, route string) {
	if kind&inspected != 0 {
		if o.AwaitInspected() != nil || o.CheckInspected(target) != nil {
			return nil, "refused"
		}
		return nil, string(o.Protocol)
	}
	var err error
	if kind&byConnect == 0 {
		err = cmp.Or(o.Preview(kind&held == 0), o.Check())
	}
	if err == nil && !o.IsPlainHTTP() {
		err = o.Screen(func(b []byte) error {
			forwarded = append(forwarded, b...)
			return nil
		})
	}
	switch {
	case err != nil:
		return forwarded, "refused"
	case o.IsPlainHTTP():
		return forwarded, "http"
	}
	first, filter := o.Rest()
	rest, err := io.ReadAll(cmp.Or(filter, client))
	if err != nil || filter != nil { // HTTP/2 is refused request by request, and may end within one
		return slices.Concat(forwarded, first, rest), "refused"
	}
	return slices.Concat(forwarded, first, rest), "tunnel"
}

// namesRead returns the hosts that Go's TLS, HTTP/1 and HTTP/2 servers read in b.
func namesRead(b []byte) (names []string) {
	if name, ok := serverName(b); ok {
		return []string{name}
	}
	frames, h2 := bytes.CutPrefix(b, []byte(http2.ClientPreface))
	if !h2 {
		req, err := http.ReadRequest(bufio.NewReader(bytes.NewReader(bytes.TrimLeft(b, "\r\n"))))
		if err == nil && req.Method != "PRI" {
			return []string{"an unjudged request for " + req.Host}
		}
		return nil
	}
	server := http2.NewFramer(nil, bytes.NewReader(frames))
	server.SetMaxReadFrameSize(1 << 16)
	server.ReadMetaHeaders = hpack.NewDecoder(4096, nil)
	for frame, err := server.ReadFrame(); err == nil; frame, err = server.ReadFrame() {
		if headers, ok := frame.(*http2.MetaHeadersFrame); ok && headers.PseudoValue("authority") != "" {
			names = append(names, headers.PseudoValue("authority"))
		}
	}
	return names
}

func h2Request(authority string) string {
	var block, frames bytes.Buffer
	encoder := hpack.NewEncoder(&block)
	_ = encoder.WriteField(hpack.HeaderField{Name: ":method", Value: "GET"})
	_ = encoder.WriteField(hpack.HeaderField{Name: ":authority", Value: authority})
	_ = http2.NewFramer(&frames, nil).WriteHeaders(http2.HeadersFrameParam{StreamID: 1, BlockFragment: block.Bytes(), EndHeaders: true})
	return frames.String()
}

// However a client splits and delays its first bytes, a server reads no name in them but the
// target's, they pass unchanged, and only a bounded part of them is held.
func FuzzScreenedBytesNameOnlyTheTarget(f *testing.F) {
	const rest = " HTTP/1.1\r\nHost: b.test\r\n\r\n"
	for _, sent := range []string{
		et.BuildHello(99, et.SNI("a.test")) + "more", et.BuildHello(20, et.SNI("b.test")), et.BuildHello(99),
		"\x16\x00\x00" + et.BuildHello(99, et.SNI("b.test"))[3:], "GET /" + rest, "\r\nPROPFIND /" + rest, "GET http://b.test/ HTTP/1.0",
		http2.ClientPreface + h2Request("a.test") + h2Request("b.test"), "SSH-2.0-x\r\n", "ping", "EHLO x\r\nGET /" + rest, "",
	} {
		for _, kind := range []uint8{0, held, port80, port443, byConnect, byConnect | port443, inspected, inspected | port443} {
			f.Add([]byte(sent), []byte{}, kind, uint8(0))
			f.Add([]byte(sent), []byte{2, 0, 1, 0, 9, 0}, kind, uint8(0))
		}
		f.Add([]byte(sent), []byte{}, uint8(0), uint8(255))
	}
	f.Fuzz(func(t *testing.T, sent, script []byte, kind, padding uint8) {
		if padding == 255 && len(sent) > 0 { // the first byte, repeated until it is past the bound
			sent, script = append(bytes.Repeat(sent[:1], 3*sniff.MaxOpening+len(script)), sent...), script[:min(len(script), 4)]
		}
		target, _ := allowlist.ParseTarget("a.test", []uint16{7000, 80, 443, 443}[kind/port80%4])
		client := &scripted{unread: sent, script: script}
		var early []byte
		if kind&byConnect != 0 { // net/http has read some of it
			early = make([]byte, min(len(sent), len(script)))
			client.unread = sent[copy(early, sent):]
		}
		o := sniff.NewOpening(client, early, target, true, time.Minute)
		forwarded, route := screen(&o, client, target, kind)

		if !bytes.HasPrefix(sent, forwarded) || route == "tunnel" && len(forwarded) != len(sent) {
			t.Fatalf("as %s, %.200q passed of %.200q", route, forwarded, sent)
		}
		names := namesRead(forwarded)
		if route == "http" || route == "tls" {
			if replayed := slices.Concat(o.Bytes(), client.unread); !bytes.Equal(replayed, sent) {
				t.Fatalf("as %s, %.200q is replayed of %.200q", route, replayed, sent)
			}
			if name, ok := serverName(sent); ok {
				names = append(names, name)
			}
		}
		for _, name := range names {
			if host, _, _ := strings.Cut(strings.ToLower(name), ":"); strings.TrimSuffix(host, ".") != "a.test" {
				t.Errorf("as %s, a server reads %q in %.200q", route, name, sent)
			}
		}
		if size := cap(o.Bytes()); size > 3*sniff.MaxOpening || client.idleReads > 3 {
			t.Errorf("it held %d bytes, and read %d times after the end", size, client.idleReads)
		}
	})
}
