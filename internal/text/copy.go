package text

import (
	"bufio"
	"cmp"
	"errors"
	"io"
	"unicode/utf8"
)

// CopyPlain is Plain for a stream, whose line breaks and tabs are kept. It writes what it has
// whenever src has no more for now.
func CopyPlain(dst io.Writer, src io.Reader) error {
	in, out := bufio.NewReader(src), bufio.NewWriter(dst) // which keeps its first error for Flush
	for afterReturn := false; ; {
		if in.Buffered() == 0 {
			if err := out.Flush(); err != nil {
				return err
			}
		}
		r, size, err := in.ReadRune()
		if afterReturn && r != '\n' {
			_, _ = out.WriteString(Plain("\r"))
		}
		switch afterReturn = r == '\r'; {
		case errors.Is(err, io.EOF):
			return out.Flush()
		case err != nil:
			return cmp.Or(out.Flush(), err)
		case afterReturn:
		case r == '\n' || r == '\t' || r >= ' ' && r <= '~':
			_ = out.WriteByte(byte(r))
		case r == utf8.RuneError && size == 1:
			_ = in.UnreadRune()
			b, _ := in.ReadByte()
			_, _ = out.WriteString(Plain(string([]byte{b})))
		default:
			_, _ = out.WriteString(Plain(string(r)))
		}
	}
}
