package session

import (
	"bytes"
	"io"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"sallyport/internal/guest/proc"
)

// ctrlZ starts that key as a byte, in the kitty protocol, and under modifyOtherKeys.
var ctrlZ = []string{"\x1a", "\x1b[122;5", "\x1b[122;69", "\x1b[122;133", "\x1b[122;197", "\x1b[27;5;122~"}

// resumeTimes are when after a Ctrl-Z the command is told to go on. When it stops cannot be seen: with
// no shell above it, the kernel discards its SIGTSTP, and it only waits for the SIGCONT.
var resumeTimes = []time.Duration{100 * time.Millisecond, 500 * time.Millisecond, 2 * time.Second, 6 * time.Second}

// Resumer returns a writer for a copy of the input of a process that has a terminal. After a Ctrl-Z it
// does what a shell's fg would, since there is no shell. The jobs of a shell in the sandbox are left alone.
func Resumer(process *proc.Process) io.Writer {
	var mu sync.Mutex
	var timers []*time.Timer
	return writerFunc(func(p []byte) {
		if !slices.ContainsFunc(ctrlZ, func(key string) bool { return bytes.Contains(p, []byte(key)) }) {
			return
		}
		mu.Lock()
		defer mu.Unlock()
		for i, after := range resumeTimes {
			if i < len(timers) {
				timers[i].Reset(after)
			} else {
				timers = append(timers, time.AfterFunc(after, func() { process.Signal(unix.SIGCONT, true) }))
			}
		}
	})
}
