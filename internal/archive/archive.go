// Package archive packs files into a tar, and unpacks a tar that may be hostile.
//
// Unpacking follows no link, whether the archive made it, it was there, or it appears
// meanwhile. A file is written under a new name and then renamed, so nothing is
// written through an existing link, symbolic or hard. A hard link can only name an
// earlier file of the same archive. Set-id and sticky bits and extended attributes are
// dropped, as are owners unless Options asks for them, and devices and FIFOs are skipped.
// A symbolic link is made as it is, and may point anywhere.
//
// Errors are of type *files.Error, except those of the stream itself and of the context.
package archive

import (
	"archive/tar"
	"context"
	"fmt"
	"hash"
	"hash/crc32"
	"io"
	"io/fs"

	"sallyport/api/files"
	"sallyport/internal/fileerr"
)

const (
	maxName  = 4095
	maxDepth = 256
	// maxNames bounds the bytes of all names, some of which are held until the end.
	maxNames = 128 << 20
	// bufferSize is that of the buffers between the files and the stream.
	bufferSize = 256 << 10
)

// A snapshot begins and ends with a global header, whose comment tar programs ignore.
// The last one has a checksum of the names, link targets and contents.
const (
	snapshotMark    = "sallyport-snapshot "
	snapshotVersion = "1"
)

// Limits bound an archive.
type Limits struct {
	Stream  int64 // bytes as it is sent, compressed or not
	Bytes   int64 // of the files' contents
	Entries int   // including the parent directories that it implies
}

// The limits that apply when Options has none.
var (
	CopyLimits     = Limits{Stream: files.MaxStream, Bytes: files.MaxStream, Entries: 1_000_000}
	SnapshotLimits = Limits{Stream: files.MaxSnapshot, Bytes: 4 << 30, Entries: 100_000}
)

// Options adjust packing, unpacking and verifying.
type Options struct {
	// Snapshot writes, or demands, the format version and the checksum.
	Snapshot bool
	Limits   Limits
	Owners   Owners
	// Progress gets the totals so far, often, on the caller's goroutine.
	Progress func(files.Totals)
	// Filter sees each entry's name, as it is below the root. It returns fs.SkipDir to
	// leave out the entry (in packing, with what is below it), or an error to stop.
	Filter func(name string) error

	// Gzip compresses in packing. Reading detects it.
	Gzip bool
	// Umask is cleared from every mode in unpacking.
	Umask fs.FileMode
}

// meter counts an archive against its limits, and sums it.
type meter struct {
	Options
	ctx    context.Context
	totals files.Totals
	names  int
	sum    hash.Hash32
	buffer []byte
}

func newMeter(ctx context.Context, o Options) *meter {
	if o.Limits == (Limits{}) {
		o.Limits = CopyLimits
		if o.Snapshot {
			o.Limits = SnapshotLimits
		}
	}
	if o.Progress == nil {
		o.Progress = func(files.Totals) {}
	}
	if o.Filter == nil {
		o.Filter = func(string) error { return nil }
	}
	return &meter{Options: o, ctx: ctx, sum: crc32.New(crc32.MakeTable(crc32.Castagnoli)), buffer: make([]byte, bufferSize)}
}

// countEntry counts an entry before any of it is written.
func (m *meter) countEntry(h *tar.Header) error {
	fmt.Fprintf(m.sum, "%s\x00%s\x00", h.Name, h.Linkname)
	if h.Size > m.Limits.Bytes-m.totals.Bytes {
		return fileerr.Errorf(files.TooLarge, "", "the archive's files have over %d bytes", m.Limits.Bytes)
	}
	return m.count(h.Name)
}

func (m *meter) count(name string) error {
	m.totals.Entries++
	m.names += len(name)
	if m.totals.Entries > m.Limits.Entries || m.names > maxNames {
		return fileerr.Errorf(files.TooLarge, "", "the archive has over %d entries, or over %d MiB of names", m.Limits.Entries, maxNames>>20)
	}
	m.Progress(m.totals)
	return m.ctx.Err()
}

// copy moves one file's content.
func (m *meter) copy(w io.Writer, r io.Reader) (int64, error) {
	return io.CopyBuffer(io.MultiWriter(w, m), struct{ io.Reader }{r}, m.buffer)
}

func (m *meter) Write(p []byte) (int, error) {
	m.sum.Write(p)
	m.totals.Bytes += int64(len(p))
	m.Progress(m.totals)
	return len(p), m.ctx.Err()
}

func (m *meter) endMark() string {
	return fmt.Sprintf("%send crc32c=%08x", snapshotMark, m.sum.Sum32())
}

func errStreamLimit(limit int64) error {
	return fileerr.Errorf(files.TooLarge, "", "the archive has over %d bytes", limit)
}

func invalid(name, format string, args ...any) error {
	return fileerr.Errorf(files.InvalidArchive, files.Path(name), format, args...)
}
