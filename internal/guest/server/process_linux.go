package server

import (
	"os"
	"os/signal"
	"runtime"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

const (
	maxProcs     = 2
	spareThreads = 6
	lastSignal   = 64
)

// CatchSignals catches every signal that is meant for the main command, which
// leaves out those about our own children, pipes, threads and faults.
func CatchSignals() <-chan os.Signal {
	signals := make(chan os.Signal, 32)
	for sig := syscall.Signal(1); sig <= lastSignal; sig++ {
		switch sig {
		case unix.SIGCHLD, unix.SIGURG, unix.SIGPROF, unix.SIGILL, unix.SIGTRAP, unix.SIGBUS, unix.SIGFPE, unix.SIGSEGV, unix.SIGSYS:
		case 32, 33: // the C library's own
		case unix.SIGPIPE:
			// Caught rather than ignored, which children would inherit.
			signal.Notify(make(chan os.Signal, 1), sig)
		default:
			signal.Notify(signals, sig)
		}
	}
	return signals
}

// ReserveThreads starts now the few threads that the agent will need. Threads count
// against the sandbox's process limit, and Go dies if it cannot have one, so a fork
// bomb would otherwise take the agent, and the sandbox, with it.
func ReserveThreads() {
	runtime.GOMAXPROCS(min(runtime.NumCPU(), maxProcs))
	var held sync.WaitGroup
	held.Add(spareThreads)
	for range spareThreads {
		go func() {
			runtime.LockOSThread()
			defer runtime.UnlockOSThread() // the runtime keeps the idle thread
			held.Done()
			held.Wait()
		}()
	}
	held.Wait()
}
