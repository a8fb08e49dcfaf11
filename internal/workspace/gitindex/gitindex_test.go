package gitindex

import (
	"slices"
	"strings"
	"testing"
)

func FuzzDecode(f *testing.F) {
	file := File{Mode: Regular, ID: SHA1.ID("blob", nil)}
	entries := []Entry{{Path: "a", File: file, Stat: Stat{Size: 1}}, {Path: "b", File: file, SkipWorktree: true}, {Path: strings.Repeat("c", maxPath), File: file, Stage: 2}}
	index := Encode(SHA1, entries)
	if got, err := Decode(FormatOf(index), index); err != nil || !slices.Equal(got, entries) {
		f.Fatalf("got %v, %v", got, err)
	}
	f.Add(index)
	f.Add(index[:100])
	f.Add(append([]byte("DIRC\x00\x00\x00\x04"), index[8:200]...))
	f.Fuzz(func(t *testing.T, index []byte) {
		entries, err := Decode(SHA1, index)
		if again, _ := Decode(SHA1, Encode(SHA1, entries)); err == nil && !slices.Equal(again, entries) {
			t.Errorf("%v became %v", entries, again)
		}
	})
}
