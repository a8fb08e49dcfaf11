package archive

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"flag"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"sallyport/api/files"
)

// The ways to read a fuzzer's bytes.
const (
	rawStream  = iota // as the stream itself, which may be gzip
	script            // as a script for tar streams, since few changes to a stream get past its checksums
	gzipScript        // the same, compressed
	inputKinds
)

// The places to unpack to.
const (
	intoTarget = iota
	asTarget
	asContents // "." in the target
	asNewName  // "new" in the target, whose other entries must stay
	destinations
)

var fuzzLimits = Limits{Stream: 32 << 10, Bytes: 4000, Entries: 16}

// pathParts are what a script's letters stand for. They are few, so that entries often meet
// each other and the links that the target already has.
var pathParts = map[rune]string{
	'a': "a", 'b': "b", 'c': "c", '.': ".", '^': "..", '/': "", 'o': "out", 'k': "key", 't': "target", 'n': "new",
	'D': "old-dir", 'F': "old-file", 'H': "old-hard", 'L': strings.Repeat("long", 40),
}

// expand turns each letter into one part of a path. '@' is the absolute path of the host's directory.
func (h *host) expand(letters string) string {
	var parts []string
	for _, letter := range letters {
		if part, ok := pathParts[letter]; ok {
			parts = append(parts, part)
		} else if letter == '@' {
			parts = append(parts, h.top)
		}
	}
	return strings.Join(parts, "/")
}

// compile turns a script into tar streams. Entries are separated by spaces, and are a type flag,
// a name and perhaps '>' and a link's target. Each '+' adds to a file's size, and '!' takes away
// every permission. A '|' starts another archive, which meets what the earlier ones left.
func (h *host) compile(script string) (streams [][]byte) {
	for _, archive := range strings.SplitN(script, "|", 3) {
		var headers []tar.Header
		for entry := range strings.FieldsSeq(archive) {
			name, target, _ := strings.Cut(entry[1:], ">")
			header := tar.Header{Typeflag: entry[0], Name: h.expand(name), Linkname: h.expand(target), Mode: 0o7777, ModTime: time.Unix(1e9, 0)}
			if strings.Contains(entry, "!") {
				header.Mode = 0
			}
			if header.Typeflag == tar.TypeReg {
				header.Size = 4 + 999*int64(min(strings.Count(entry, "+"), 40))
			}
			headers = append(headers, header)
		}
		streams = append(streams, build(headers[:min(len(headers), 2*fuzzLimits.Entries)]...))
	}
	return streams
}

// usage counts the target's entries, and the bytes of its distinct regular files.
func (h *host) usage() (used files.Totals) {
	seen := map[uint64]bool{}
	_ = filepath.Walk(h.top+"/target", func(_ string, info fs.FileInfo, err error) error {
		used.Entries++
		if err == nil && info.Mode().IsRegular() && !seen[info.Sys().(*syscall.Stat_t).Ino] {
			seen[info.Sys().(*syscall.Stat_t).Ino] = true
			used.Bytes += info.Size()
		}
		return nil
	})
	return used
}

func (h *host) unpackTo(destination uint8, stream []byte, o Options) (files.Totals, error) {
	if destination == intoTarget || destination == asTarget {
		return h.unpack(bytes.NewReader(stream), destination == asTarget, o)
	}
	defer h.check()
	return UnpackTo(h.t.Context(), bytes.NewReader(stream), h.top+"/target", map[uint8]string{asContents: ".", asNewName: "new"}[destination], o)
}

// wantOnlyNewName checks that the target has gained no entry but "new", and that its own are as they were.
func (h *host) wantOnlyNewName() {
	entries, err := os.ReadDir(h.top + "/target")
	must(h.t, err)
	entries = slices.DeleteFunc(entries, func(e fs.DirEntry) bool { return e.Name() == "new" })
	dir, _ := os.Readlink(h.top + "/target/old-dir")
	file, _ := os.Readlink(h.top + "/target/old-file")
	shared, err := os.Stat(h.top + "/out/shared")
	must(h.t, err)
	if len(entries) != 3 || dir != "../out" || file != "../out/key" || shared.Sys().(*syscall.Stat_t).Nlink != 2 {
		h.t.Errorf("the neighbours of the new name changed: %v", entries)
	}
}

// FuzzUnpack checks that no archive creates, changes or chmods anything outside its destination,
// that the limits hold on disk whether or not it is refused, and that Verify is no stricter.
func FuzzUnpack(f *testing.F) {
	for _, c := range hostile {
		f.Add(build(c.headers...), uint8(rawStream), uint8(intoTarget))
		f.Add(zipped(build(c.headers...)), uint8(rawStream), uint8(asTarget))
	}
	for i, seed := range []string{
		"5a 0ab 1ac>ab 2aa>b",                 // an honest archive
		"5a 0a^^ok", "0@ok", "5a 2ab>@o 0abk", // dot-dot and absolute names and targets
		"5a 2ab>^^o 0abk", "5a 2ab>^^o|5a 5ab! 0abk", // through a link of this archive or an earlier one
		"5a 5ab! 2ab>^^o", "5a 0ab 2a>^o 1c>ab", // a directory replaced by a link
		"5a 0ab 2ab>^^ok 1ac>ab", "5. 0H 1a>H 1b>^ok", "5a 1ab>H", // hard links
		"5. 5D! 0F! 0Dk", "2a>^o|5a! 0ak", // links that were there
		"5a 0ab+++ 0ac++", "0a" + strings.Repeat("b", 20), "5a 0aLL 3ab 6ac", // limits, long names and devices
	} {
		for destination := range uint8(destinations) {
			f.Add([]byte(seed), uint8(script+i%2), destination)
		}
	}
	// By default the fuzzer spends a minute on shrinking each new input, which for a tar is most of a run.
	must(f, flag.Set("test.fuzzminimizetime", "20x"))
	// Memory is several times faster than a disk.
	scratch, err := os.MkdirTemp("/dev/shm", "fuzz-unpack-")
	if err != nil {
		scratch = f.TempDir()
	}
	f.Cleanup(func() { _ = os.RemoveAll(scratch) })
	zip, _ := gzip.NewWriterLevel(nil, gzip.HuffmanOnly) // the level is valid

	f.Fuzz(func(t *testing.T, data []byte, kind, destination uint8) {
		kind, destination = kind%inputKinds, destination%destinations
		defer os.RemoveAll(scratch + "/host")
		h, streams := newHostIn(t, scratch+"/host"), [][]byte{data}
		if kind != rawStream {
			streams = h.compile(string(data))
		}
		for _, stream := range streams {
			if kind == gzipScript {
				var compressed bytes.Buffer
				zip.Reset(&compressed)
				_, _ = zip.Write(stream)
				must(t, zip.Close())
				stream = compressed.Bytes()
			}
			o, before := Options{Limits: fuzzLimits}, h.usage()
			totals, err := h.unpackTo(destination, stream, o)
			if after := h.usage(); after.Entries-before.Entries > fuzzLimits.Entries || after.Bytes-before.Bytes > fuzzLimits.Bytes {
				t.Errorf("the target grew from %+v to %+v", before, after)
			}
			if destination == asNewName {
				h.wantOnlyNewName()
			}
			if err != nil {
				continue
			}
			if totals.Entries > fuzzLimits.Entries || totals.Bytes > fuzzLimits.Bytes || int64(len(stream)) > fuzzLimits.Stream {
				t.Errorf("accepted %+v in a stream of %d bytes", totals, len(stream))
			}
			if _, err := Verify(t.Context(), bytes.NewReader(stream), o); err != nil {
				t.Errorf("unpacked what Verify refuses: %v", err)
			}
		}
	})
}
