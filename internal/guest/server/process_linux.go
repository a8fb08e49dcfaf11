package server

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

const (
	maxProcs        = 2
	reservedThreads = 6
	lastSignal      = 64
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
	held.Add(reservedThreads)
	for range reservedThreads {
		go func() {
			runtime.LockOSThread()
			defer runtime.UnlockOSThread() // the runtime keeps the idle thread
			held.Done()
			held.Wait()
		}()
	}
	held.Wait()
}

// Host is what the agent does for itself where no container engine does it. The
// zero value, in a container, does nothing.
type Host struct {
	// ReadyFD gets one byte, and is closed, once the agent listens.
	ReadyFD int
	// Processes limits the threads in the agent's user namespace. If it were set outside
	// that namespace, it would also count the processes that supervise the sandbox.
	// Under gVisor the engine's limit counts runsc's threads, and not the sandbox's.
	Processes uint64
}

// Prepare must be called before any command starts.
func (h Host) Prepare() error {
	if err := h.limitProcesses(); err != nil || h.ReadyFD == 0 {
		return err
	}
	// Commands run as the agent's own user, who could otherwise trace it.
	if err := unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0); err != nil {
		return err
	}
	ready := os.NewFile(uintptr(h.ReadyFD), "ready")
	_, err := ready.Write([]byte{0})
	return errors.Join(err, ready.Close())
}

func (h Host) limitProcesses() error {
	if h.Processes == 0 {
		return nil
	}
	var limit syscall.Rlimit
	if err := syscall.Getrlimit(unix.RLIMIT_NPROC, &limit); err != nil {
		return err
	}
	limit.Max = min(limit.Max, h.Processes)
	limit.Cur = limit.Max
	if err := syscall.Setrlimit(unix.RLIMIT_NPROC, &limit); err != nil {
		return fmt.Errorf("limiting processes: %w", err)
	}
	return nil
}
