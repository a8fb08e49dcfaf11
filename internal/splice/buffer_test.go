package splice

import (
	"bytes"
	"math/rand/v2"
	"testing"
)

// ready has that many bytes for every read.
type ready int

func (r ready) Read(p []byte) (int, error) { return min(len(p), int(r)), nil }

func TestOnlyAFewBusyCopiesHaveLargeBuffers(t *testing.T) {
	sizeAfter := func(b *buffer, first ready) int {
		_, _ = b.read(first)
		piece, _ := b.read(ready(2 * BulkSize))
		return len(piece)
	}
	var all []*buffer
	for i := range maxBulk + 1 {
		all = append(all, newBuffer())
		defer all[i].release()
		if size := sizeAfter(all[i], BulkSize); (size == BulkSize) != (i < maxBulk) {
			t.Errorf("copy %d reads %d bytes at once", i, size)
		}
	}
	if sizeAfter(all[0], 1) != bufferSize || sizeAfter(all[maxBulk], BulkSize) != BulkSize {
		t.Error("a copy that slowed down kept its large buffer")
	}
}

func TestCopyKeepsEveryByte(t *testing.T) {
	data := make([]byte, 3*BulkSize+1)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	var got bytes.Buffer
	if n, err := Copy(&got, bytes.NewReader(data)); n != int64(len(data)) || err != nil || !bytes.Equal(got.Bytes(), data) || len(bulkSlots) != 0 {
		t.Errorf("copied %d bytes, %v, and %d buffers are in use", n, err, len(bulkSlots))
	}
}
