package job

import (
	"bytes"
	"slices"
	"sort"
	"unicode/utf8"
)

// blockSize is where a tape stops adding writes to a block.
const blockSize = 64 << 10

// tape is the part of one stream that is kept. No byte of it is ever overwritten, so readers
// share its blocks without a copy. A block ends where a write did.
type tape struct {
	blocks     []block
	start, end int64
}

type block struct {
	offset int64
	data   []byte
}

func (b block) end() int64 { return b.offset + int64(len(b.data)) }

func (t *tape) size() int64 { return t.end - t.start }

func (t *tape) write(p []byte) {
	last := len(t.blocks) - 1
	switch {
	case last < 0: // most output is short
		t.blocks = append(t.blocks, block{t.end, bytes.Clone(p)})
	case len(t.blocks[last].data)+len(p) > blockSize:
		room := len(p)
		if room <= blockSize/8 { // more writes like it will fill the block
			room = blockSize
		}
		t.blocks = append(t.blocks, block{t.end, append(make([]byte, 0, room), p...)})
	default:
		t.blocks[last].data = append(t.blocks[last].data, p...)
	}
	t.end += int64(len(p))
}

// index returns the first block that ends after offset.
func (t *tape) index(offset int64) int {
	return sort.Search(len(t.blocks), func(i int) bool { return t.blocks[i].end() > offset })
}

// at returns the rest of the block that has offset, which must be from start to end.
func (t *tape) at(offset int64) []byte {
	if offset == t.end {
		return nil
	}
	b := t.blocks[t.index(offset)]
	return b.data[offset-b.offset:]
}

// nextCharacter moves offset past the rest of a character that it would cut.
func (t *tape) nextCharacter(offset int64) int64 {
	rest := t.at(offset)
	for i := 0; i < min(len(rest), utf8.UTFMax-1) && !utf8.RuneStart(rest[i]); i++ {
		offset++
	}
	return offset
}

// cut drops what is before offset.
func (t *tape) cut(offset int64) {
	rest := t.at(offset)
	t.blocks, t.start = slices.Delete(t.blocks, 0, t.index(offset)), offset
	if len(t.blocks) > 0 {
		t.blocks[0] = block{offset, rest}
	}
}

// compact frees the unused parts of the blocks at both ends.
func (t *tape) compact() {
	t.blocks = append([]block(nil), t.blocks...)
	for i := range t.blocks {
		if i == 0 || i == len(t.blocks)-1 {
			t.blocks[i].data = bytes.Clone(t.blocks[i].data)
		}
	}
}
