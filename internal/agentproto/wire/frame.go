// Package wire is the protocol between sandbox-agent and its clients: the HTTP
// routes, and the frames that follow an Upgrade. Frames carry either a Session,
// which outlives its connections, or a Tunnel, which does not. Neither end trusts
// the other to respect a size or an offset.
package wire

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
)

// ErrProtocol is returned, wrapped, when the peer breaks the rules. A broken
// connection never looks like this, so trying again will not help.
var ErrProtocol = errors.New("protocol violation")

// A frame is a header in network byte order, then the payload:
//
//	kind (1) | stream (1) | offset (8) | payload length (4)
const (
	headerSize = 14
	maxPayload = 128 << 10
)

type kind uint8

const (
	// From a stream's sender.
	kindData  kind = iota + 1 // the bytes at offset; no other kind has a payload
	kindEnd                   // the stream ends at offset
	kindReset                 // a tunnel's connection failed
	// From a stream's receiver.
	kindResume // first on every connection: send from offset
	kindAck    // everything before offset is consumed
	kindDone   // everything is consumed, and the end was seen
	kindStop   // nobody reads any more: end the stream
)

type frame struct {
	kind    kind
	stream  Stream
	offset  int64
	payload []byte
}

func (f frame) appendTo(b []byte) []byte {
	return append(f.appendHeader(b, len(f.payload)), f.payload...)
}

func (f frame) appendHeader(b []byte, size int) []byte {
	b = append(b, byte(f.kind), byte(f.stream))
	b = binary.BigEndian.AppendUint64(b, uint64(f.offset))
	return binary.BigEndian.AppendUint32(b, uint32(size))
}

// parseHeader returns a frame without its payload, and the size of that.
func parseHeader(h []byte) (frame, int, error) {
	f := frame{kind: kind(h[0]), stream: Stream(h[1]), offset: int64(binary.BigEndian.Uint64(h[2:]))}
	size := binary.BigEndian.Uint32(h[10:])
	if f.kind < kindData || f.kind > kindStop || f.stream >= streamCount || f.offset < 0 ||
		size > maxPayload || (size > 0) != (f.kind == kindData) {
		return f, 0, f.violation()
	}
	return f, int(size), nil
}

func (f frame) violation() error {
	return fmt.Errorf("%w: unexpected frame (kind %d, stream %d, offset %d)", ErrProtocol, f.kind, f.stream, f.offset)
}

type frameReader struct {
	r       *bufio.Reader
	payload []byte
}

func newFrameReader(r io.Reader) *frameReader {
	return &frameReader{r: bufio.NewReader(r)}
}

// next returns a whole frame or none. Its payload is valid until the next call.
func (r *frameReader) next() (frame, error) {
	var h [headerSize]byte
	if _, err := io.ReadFull(r.r, h[:]); err != nil {
		return frame{}, err
	}
	f, size, err := parseHeader(h[:])
	if err != nil {
		return frame{}, err
	}
	r.payload = slices.Grow(r.payload[:0], size)[:size]
	if _, err := io.ReadFull(r.r, r.payload); err != nil {
		return frame{}, err
	}
	f.payload = r.payload
	return f, nil
}
