package sniff

import (
	"bufio"
	"io"
	"strings"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"

	"sallyport/internal/allowlist"
	"sallyport/internal/egress/gate"
)

const (
	frameHeader    = 9
	maxHeaderBlock = 128 << 10
	maxHeaderTable = 256 << 10
)

// h2Filter passes an HTTP/2 client's bytes through unchanged, but holds back
// each header block until it has been decoded and its authority checked.
type h2Filter struct {
	in      *bufio.Reader
	target  allowlist.Target
	decoder *hpack.Decoder
	started bool
	ready   []byte // checked, and not yet read
	payload int    // bytes of the current frame that need no check
	err     error  // once set, nothing more passes

	// About the header block being decoded.
	method, protocol bool
	connect          bool
	named            bool
	refusal          error
}

// filterH2C returns a reader of what the HTTP/2 client r sends. It fails with a
// *gate.Refusal, before yielding any byte of it, at a request that is not for target.
func filterH2C(target allowlist.Target, r io.Reader) io.Reader {
	f := &h2Filter{in: bufio.NewReader(r), target: target}
	f.decoder = hpack.NewDecoder(4096, f.field)
	f.decoder.SetAllowedMaxDynamicTableSize(maxHeaderTable)
	f.decoder.SetMaxStringLength(maxHeaderBlock)
	return f
}

func (f *h2Filter) Read(p []byte) (int, error) {
	if f.err == nil && len(f.ready) == 0 && f.payload == 0 {
		f.err = f.next()
	}
	if f.err != nil {
		return 0, f.err
	}
	n := copy(p, f.ready)
	f.ready = f.ready[n:]
	if f.payload == 0 || len(f.ready) > 0 || n > 0 && f.in.Buffered() == 0 {
		return n, nil
	}
	more, err := f.in.Read(p[n:min(len(p), n+f.payload)])
	f.payload -= more
	return n + more, err
}

// next reads up to the point where the next frame is known to be harmless.
func (f *h2Filter) next() error {
	if !f.started {
		f.started = true
		preface, err := f.take(len(http2.ClientPreface))
		if err == nil && string(preface) != http2.ClientPreface {
			return f.malformed()
		}
		return err
	}
	kind, flags, size, err := f.frame()
	switch {
	case err != nil:
		return err
	case kind == http2.FrameHeaders:
		return f.headerBlock(flags, size)
	case kind == http2.FrameContinuation || kind == http2.FramePushPromise:
		return f.malformed()
	}
	f.payload = size
	return nil
}

func (f *h2Filter) headerBlock(flags http2.Flags, size int) error {
	f.method, f.protocol, f.connect, f.named = false, false, false, false
	for first := true; ; first = false {
		if len(f.ready)+size > maxHeaderBlock {
			return f.malformed()
		}
		fragment, err := f.take(size)
		if err != nil {
			return err
		}
		if first {
			if fragment, err = f.unpad(fragment, flags); err != nil {
				return err
			}
		}
		if _, err := f.decoder.Write(fragment); err != nil {
			return f.malformed()
		}
		if flags.Has(http2.FlagHeadersEndHeaders) {
			break
		}
		var kind http2.FrameType
		if kind, flags, size, err = f.frame(); err != nil {
			return err
		} else if kind != http2.FrameContinuation {
			return f.malformed()
		}
	}
	// A block without a method is trailers. CONNECT without a protocol would make
	// the server a proxy.
	if f.decoder.Close() != nil || f.method && !f.named || f.connect && !f.protocol {
		return f.malformed()
	}
	return f.refusal
}

func (f *h2Filter) field(h hpack.HeaderField) {
	switch strings.ToLower(h.Name) {
	case ":method":
		f.method, f.connect = true, f.connect || h.Value == "CONNECT"
	case ":protocol":
		f.protocol = true
	case ":authority", "host":
		f.named = true
		if f.refusal == nil {
			f.refusal = gate.CheckName(f.target, "Host", h.Value)
		}
	}
}

func (f *h2Filter) frame() (kind http2.FrameType, flags http2.Flags, size int, err error) {
	h, err := f.take(frameHeader)
	if err != nil {
		return 0, 0, 0, err
	}
	return http2.FrameType(h[3]), http2.Flags(h[4]), int(h[0])<<16 | int(h[1])<<8 | int(h[2]), nil
}

func (f *h2Filter) malformed() error {
	return gate.Forbid(f.target, gate.ReasonProtocol, "its HTTP/2 request is malformed or names no host", "")
}

// take reads n bytes, and queues them to be passed on.
func (f *h2Filter) take(n int) ([]byte, error) {
	start := len(f.ready)
	f.ready = append(f.ready, make([]byte, n)...)
	_, err := io.ReadFull(f.in, f.ready[start:])
	return f.ready[start:], err
}

// unpad returns the header fragment in the payload of a HEADERS frame.
func (f *h2Filter) unpad(payload []byte, flags http2.Flags) ([]byte, error) {
	start, end := 0, len(payload)
	if flags.Has(http2.FlagHeadersPadded) {
		if end == 0 {
			return nil, f.malformed()
		}
		start, end = 1, end-int(payload[0])
	}
	if flags.Has(http2.FlagHeadersPriority) {
		start += 5
	}
	if start > end {
		return nil, f.malformed()
	}
	return payload[start:end], nil
}
