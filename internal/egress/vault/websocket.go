package vault

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"math"

	"sallyport/internal/egress/gate"
)

// Parts of a websocket frame's first two bytes (RFC 6455, section 5.2).
const (
	frameFinal    = 0x80
	frameReserved = 0x70
	frameControl  = 0x08
	frameMasked   = 0x80

	maxControl = 125
	// maxFrame is the most that is read of a frame before it is passed on. A longer
	// one becomes several fragments.
	maxFrame = 256 << 10
)

// messages reads what the server sends on a websocket, with the values taken out.
type messages struct {
	src     *bufio.Reader
	needles []needle
	first   byte   // of the frame that is being read
	left    uint64 // of its payload
	held    []byte // the undecided end of an unfinished message
	out     bytes.Reader
}

func (m *messages) Read(p []byte) (int, error) {
	if m.out.Len() == 0 {
		m.out.Reset(nil) // an idle connection holds no frame
		frame, err := m.next()
		if err != nil {
			return 0, err
		}
		m.out.Reset(frame)
	}
	return m.out.Read(p)
}

func (m *messages) next() ([]byte, error) {
	if m.left == 0 {
		if err := m.readHeader(); err != nil {
			return nil, err
		}
	}
	payload := make([]byte, min(m.left, maxFrame))
	if _, err := io.ReadFull(m.src, payload); err != nil {
		return nil, io.ErrUnexpectedEOF
	}
	first := m.first
	m.left -= uint64(len(payload))
	if m.left > 0 {
		first, m.first = first&^frameFinal, first&frameFinal // the rest is a continuation
	}
	if first&frameControl != 0 { // it may come between fragments
		payload, _ = scrub(nil, payload, m.needles, false)
		return frame(first, payload[:min(len(payload), maxControl)]), nil
	}
	payload, rest := scrub(nil, append(m.held, payload...), m.needles, first&frameFinal == 0)
	m.held = bytes.Clone(rest)
	return frame(first, payload), nil
}

func (m *messages) readHeader() error {
	var head [2]byte
	if _, err := io.ReadFull(m.src, head[:]); err != nil {
		return err
	}
	m.first, m.left = head[0], uint64(head[1])
	if head[0]&frameReserved != 0 || head[1]&frameMasked != 0 || head[0]&frameControl != 0 && m.left > maxControl {
		return gate.Unreadable("it sent a websocket frame that is malformed or compressed, so secrets cannot be taken out of it")
	}
	var size [8]byte
	var err error
	switch m.left {
	case 126:
		_, err = io.ReadFull(m.src, size[6:])
	case 127:
		_, err = io.ReadFull(m.src, size[:])
	default:
		return nil
	}
	m.left = binary.BigEndian.Uint64(size[:])
	if errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	}
	return err
}

func frame(first byte, payload []byte) []byte {
	switch n := len(payload); {
	case n <= maxControl:
		return append([]byte{first, byte(n)}, payload...)
	case n <= math.MaxUint16:
		return append(binary.BigEndian.AppendUint16([]byte{first, 126}, uint16(n)), payload...)
	default:
		return append(binary.BigEndian.AppendUint64([]byte{first, 127}, uint64(n)), payload...)
	}
}
