package sidecar

import (
	"io"
	"os"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/sys/unix"
)

func TestAPipeIsWideOnlyWhileItIsNeeded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, w, err := os.Pipe()
		if err != nil {
			t.Fatal(err)
		}
		defer r.Close()
		defer w.Close()
		want := func(when string, size int, err error) {
			t.Helper()
			time.Sleep(5 * wideTime)
			if got, _ := unix.FcntlInt(r.Fd(), unix.F_GETPIPE_SZ, 0); got != size || err != nil {
				t.Fatalf("%s it holds %d bytes, want %d (%v)", when, got, size, err)
			}
		}
		p, large := &elasticPipe{File: w}, make([]byte, 2*narrowPipe)
		for range 2 {
			_, err = p.Write(large)
			want("while a large piece is unread", widePipe, err)
			_, err = io.ReadFull(r, large)
			want("afterwards", narrowPipe, err)
		}
	})
}
