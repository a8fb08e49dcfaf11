package process

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"os"
	"time"

	"sallyport/internal/runtime"
	"sallyport/internal/wait"
)

const outputPoll = 100 * time.Millisecond

// Output implements runtime.Runtime. The supervisor bounds the file, which has only the latest run.
func (r *Runtime) Output(ctx context.Context, instance string, part runtime.OutputPart, w io.Writer) error {
	d := r.dir(instance)
	f, err := os.Open(d.file(supervisor.fileName(".log")))
	if err != nil {
		return cmp.Or(d.check(), err)
	}
	defer f.Close()
	kept, err := io.ReadAll(f)
	if err == nil {
		_, err = w.Write(lastOf(kept, part.Lines))
	}
	for running := part.Follow; running && err == nil; {
		if !wait.Sleep(ctx, outputPoll) {
			return ctx.Err()
		}
		if running, err = d.running(supervisor); err == nil { // asked first, so that its last words are read
			err = copyNew(w, f)
		}
	}
	return err
}

// copyNew copies what has been added to f. If that has been cut down, it starts over.
func copyNew(w io.Writer, f *os.File) error {
	at, err := f.Seek(0, io.SeekCurrent)
	if info, statErr := f.Stat(); err == nil && statErr == nil && info.Size() < at {
		_, err = f.Seek(0, io.SeekStart)
	}
	if err == nil {
		_, err = io.Copy(w, f)
	}
	return err
}

// lastOf returns the last n lines of data, or all of them if n is 0.
func lastOf(data []byte, n int) []byte {
	start := len(bytes.TrimSuffix(data, []byte("\n")))
	for i := 0; i < n && start >= 0; i++ {
		start = bytes.LastIndexByte(data[:start], '\n')
	}
	if n == 0 {
		return data
	}
	return data[start+1:]
}
