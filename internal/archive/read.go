package archive

import (
	"archive/tar"
	"bufio"
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"errors"
	"io"
	"path"
	"slices"
	"strings"

	"sallyport/api/files"
)

const (
	// headerRoom is what an entry may take beside its content: two long names, and more.
	headerRoom = 16 << 10
	endSize    = 1024 // of the zeros that end a tar
)

// Verify reads r to its end, and checks its format, names, hard links and limits as
// Unpack would. It writes nothing.
func Verify(ctx context.Context, r io.Reader, o Options) (files.Totals, error) {
	m := newMeter(ctx, o)
	err := m.read(r, func(*tar.Header, io.Reader) error { return nil })
	return m.totals, err
}

// read gives visit each directory, regular file and link, with clean names. The
// content is for meter.copy.
func (m *meter) read(r io.Reader, visit func(*tar.Header, io.Reader) error) error {
	stream := &limitedReader{r: r, limit: m.Limits.Stream}
	buffer := bufio.NewReaderSize(stream, bufferSize)
	plain := &limitedReader{r: buffer, limit: m.Limits.Bytes + int64(m.Limits.Entries+64)*headerRoom}
	if magic, _ := buffer.Peek(3); string(magic) == "\x1f\x8b\x08" {
		zip, err := gzip.NewReader(buffer)
		if err != nil {
			return cmp.Or(stream.err, asDamaged(err))
		}
		plain.r = zip
	}
	err := m.entries(plain, visit)
	if err == nil {
		// The stream and gzip report some errors only at their ends.
		_, err = io.Copy(io.Discard, plain)
	}
	if err == nil {
		return nil
	}
	return cmp.Or(stream.err, m.ctx.Err(), asDamaged(err))
}

// asDamaged wraps a read error. What visit returns is already a *files.Error.
func asDamaged(err error) error {
	if _, ok := errors.AsType[*files.Error](err); ok {
		return err
	}
	return invalid("", "the archive is damaged or cut short: %v", err)
}

func (m *meter) entries(plain *limitedReader, visit func(*tar.Header, io.Reader) error) error {
	in := tar.NewReader(plain)
	if m.Snapshot {
		if err := m.checkVersion(in); err != nil {
			return err
		}
	}
	regular := map[[sha256.Size]byte]bool{}
	for sawEndMark := false; ; {
		before := plain.size
		h, err := in.Next()
		switch {
		case errors.Is(err, io.EOF):
			// Package tar treats a stream that stops between two entries as complete.
			if min(plain.size-before, plain.zeros) < endSize || m.Snapshot && !sawEndMark {
				return io.ErrUnexpectedEOF
			}
			return nil
		case err != nil:
			return err
		case sawEndMark:
			return invalid(h.Name, "it comes after the snapshot's end")
		case h.Typeflag == tar.TypeXGlobalHeader && m.Snapshot:
			sawEndMark = true
			if h.PAXRecords["comment"] != m.endMark() {
				return invalid("", "the snapshot is damaged: its checksum is wrong")
			}
		case h.Typeflag == tar.TypeXGlobalHeader:
			err = m.ctx.Err()
		default:
			err = m.entry(h, in, regular, visit)
		}
		if err != nil {
			return err
		}
	}
}

func (m *meter) checkVersion(in *tar.Reader) error {
	h, err := in.Next()
	if err != nil {
		return err
	}
	version, ok := strings.CutPrefix(h.PAXRecords["comment"], snapshotMark)
	if !ok || h.Typeflag != tar.TypeXGlobalHeader {
		return invalid("", "this tar is not a snapshot; copy it in instead")
	} else if version != snapshotVersion {
		return invalid("", "the snapshot has format %.20q, and this program reads %s; use the release that saved it", version, snapshotVersion)
	}
	if h.PAXRecords[ownersRecord] == "" {
		m.Owners = DropOwners
	}
	return nil
}

// entry notes in regular which names are those of the archive's regular files.
func (m *meter) entry(h *tar.Header, content io.Reader, regular map[[sha256.Size]byte]bool, visit func(*tar.Header, io.Reader) error) (err error) {
	if err := m.countEntry(h); err != nil {
		return err
	}
	if h.Name, err = cleanName(h.Name); err != nil {
		return err
	}
	key := sha256.Sum256([]byte(h.Name))
	switch h.Typeflag {
	case tar.TypeReg, tar.TypeGNUSparse, tar.TypeCont:
		h.Typeflag, regular[key] = tar.TypeReg, true
	case tar.TypeLink:
		h.Linkname, err = cleanName(h.Linkname)
		if err != nil || !regular[sha256.Sum256([]byte(h.Linkname))] {
			return invalid(h.Name, "a hard link must name an earlier file of the archive")
		}
		regular[key] = true
	case tar.TypeSymlink:
		if h.Linkname == "" || len(h.Linkname) > maxName {
			return invalid(h.Name, "a link's target has 1 to %d bytes", maxName)
		}
		delete(regular, key)
	case tar.TypeDir:
	default:
		m.totals.Skipped++
		_, err := m.copy(io.Discard, content)
		return err
	}
	if h.Name == "." && h.Typeflag != tar.TypeDir {
		return invalid(h.Name, "only a directory can have this name")
	}
	if err := visit(h, content); err != nil {
		return err
	}
	_, err = m.copy(io.Discard, content)
	return err
}

// cleanName returns a copy, since a name shares memory with a header of any size.
func cleanName(name string) (string, error) {
	switch parts := strings.Split(name[:min(len(name), maxName)], "/"); {
	case name == "" || len(name) > maxName || len(parts) > maxDepth+2:
		return "", invalid(name[:min(len(name), 200)], "a name has 1 to %d bytes and at most %d levels", maxName, maxDepth)
	case path.IsAbs(name) || slices.Contains(parts, ".."):
		return "", invalid(name, "it leads outside the archive")
	}
	return strings.Clone(path.Clean(name)), nil
}

type limitedReader struct {
	r           io.Reader
	size, limit int64
	zeros       int64 // how many of the last bytes were zero
	err         error // the first but io.EOF
}

func (l *limitedReader) Read(p []byte) (int, error) {
	if l.err != nil {
		return 0, l.err
	}
	n, err := l.r.Read(p)
	l.size += int64(n)
	if l.size > l.limit {
		n, err = 0, errStreamLimit(l.limit)
	}
	if err != io.EOF { //nolint:errorlint // only a bare EOF ends a reader
		l.err = err
	}
	tail := p[max(n-endSize, 0):n]
	if rest := bytes.TrimRight(tail, "\x00"); len(rest) > 0 {
		l.zeros = int64(len(tail) - len(rest))
	} else {
		l.zeros += int64(len(tail))
	}
	return n, err
}
