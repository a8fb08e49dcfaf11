package control

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"math"
	"math/rand/v2"
	"testing"
	"testing/iotest"

	"sallyport/internal/splice"
)

func muxHeader(kind byte, length uint32) []byte {
	return binary.BigEndian.AppendUint32([]byte{0, kind, 0, 0, 0, 0, 0, 1}, length)
}

func gathering(r io.Reader) *wholeFrames {
	return gatherFrames(struct {
		io.Reader
		io.WriteCloser
	}{Reader: r})
}

func TestGatheringFramesChangesNoByte(t *testing.T) {
	source := rand.NewChaCha8([32]byte{})
	var sent []byte
	for _, size := range []uint32{0, 1, 4083, 4084, 4085, 70_000, splice.BulkSize, splice.BulkSize + 1, 1 << 20, 5} {
		payload := make([]byte, size)
		source.Read(payload) //nolint:errcheck // it never fails
		sent = append(append(sent, muxHeader(muxData, size)...), payload...)
		sent = append(sent, muxHeader(1, size)...) // a window's update, whose length is no payload's
	}
	for name, wrap := range map[string]func(io.Reader) io.Reader{"halves": iotest.HalfReader, "bytes": iotest.OneByteReader, "an early error": iotest.DataErrReader} {
		if got, err := io.ReadAll(wrap(gathering(wrap(bytes.NewReader(sent))))); err != nil || !bytes.Equal(got, sent) {
			t.Errorf("with %s, got %d of %d bytes: %v", name, len(got), len(sent), err)
		}
	}
}

func TestALargeFrameIsHeldBackOnlyUpToABuffer(t *testing.T) {
	stalled := errors.New("no more has arrived")
	for _, c := range []struct {
		claimed         uint32
		arrived, passed int
	}{
		{splice.BulkSize, splice.BulkSize - 1, 0},
		{splice.BulkSize, splice.BulkSize, muxHeaderSize + splice.BulkSize},
		{math.MaxUint32, splice.BulkSize + 1, muxHeaderSize + splice.BulkSize},
	} {
		arrived := append(muxHeader(muxData, c.claimed), make([]byte, c.arrived)...)
		got, err := io.ReadAll(gathering(io.MultiReader(bytes.NewReader(arrived), iotest.ErrReader(stalled))))
		if len(got) != c.passed || !errors.Is(err, stalled) {
			t.Errorf("%+v: %d passed, then %v", c, len(got), err)
		}
	}
}
