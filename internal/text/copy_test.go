package text

import (
	"strings"
	"testing"
	"testing/iotest"
)

func TestCopyPlainKeepsLinesAndCharactersHoweverTheyArrive(t *testing.T) {
	const in, want = "a\tü€\r\n\x1b[2J\u009b\xff1%\r2%\r", "a\tü€\n" + `\x1b[2J\u009b\xff1%\r2%\r`
	var whole, bytewise strings.Builder
	if err := CopyPlain(&whole, strings.NewReader(in)); err != nil || whole.String() != want {
		t.Errorf("got %q, %v", whole.String(), err)
	}
	if err := CopyPlain(&bytewise, iotest.OneByteReader(strings.NewReader(in))); err != nil || bytewise.String() != want {
		t.Errorf("a byte at a time, got %q, %v", bytewise.String(), err)
	}
}
