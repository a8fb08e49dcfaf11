package account

import (
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"

	"golang.org/x/sys/unix"
)

// The kernel keeps ids for each thread, so As locks its work to a thread whose
// effective ids and groups are the user's. That also empties its effective
// capabilities. The real and saved ids stay root's, so the user can neither signal
// nor trace it.
//
// Threads count against the sandbox's process limit, and Go dies if it cannot have
// one. So few are used at once, none waits for the network, and each is changed back
// and kept.

// threads holds a token for each piece of work that is on a thread. There are fewer
// than the agent reserves at its start.
var threads = make(chan struct{}, 4)

// Thread is the thread on which a function given to As runs.
type Thread struct {
	user, self User
	locked     bool
	// lacks holds the capabilities that the thread goes without, even as root.
	lacks uint32
}

// As runs fn with u's rights. A goroutine that fn starts does not have them, and fn
// must not call As. An agent without privileges can act only as itself.
func As(u User, fn func(*Thread) error) error { return as(u, 0, fn) }

// AsCommand is As with no more rights than a command of u's has. Under gVisor the agent
// has two capabilities that are for itself alone.
func AsCommand(u User, fn func(*Thread) error) error {
	return as(u, 1<<unix.CAP_SYS_PTRACE|1<<unix.CAP_SETPCAP, fn)
}

func as(u User, lacks uint32, fn func(*Thread) error) error {
	groups, err := os.Getgroups()
	if err != nil {
		return err
	}
	t := &Thread{user: u, lacks: lacks, self: User{UID: os.Geteuid(), GID: os.Getegid(), Groups: groups}}
	if t.self.UID != 0 && (u.UID != t.self.UID || u.GID != t.self.GID) {
		return fmt.Errorf("this sandbox cannot act as %d:%d: %w", u.UID, u.GID, unix.EPERM)
	}
	defer t.leave()
	if err := t.enter(); err != nil {
		return fmt.Errorf("acting as %d:%d: %w", u.UID, u.GID, err)
	}
	return fn(t)
}

func (t *Thread) enter() error {
	threads <- struct{}{}
	runtime.LockOSThread()
	t.locked = true
	if t.self.UID != 0 {
		return nil
	}
	return errors.Join(setGroups(t.user), setEffective(unix.SYS_SETRESUID, t.user.UID), t.withhold(t.lacks))
}

func (t *Thread) leave() {
	if !t.locked {
		return
	}
	t.locked = false
	defer func() { <-threads }()
	if t.self.UID == 0 {
		if err := errors.Join(setEffective(unix.SYS_SETRESUID, 0), t.withhold(0), setGroups(t.self)); err != nil {
			panic(err) // still locked, the thread ends with the request's goroutine
		}
	}
	runtime.UnlockOSThread()
}

// withhold makes root's effective capabilities its permitted ones, less those. Another user has none.
func (t *Thread) withhold(those uint32) error {
	if t.user.UID != 0 || t.lacks == 0 {
		return nil
	}
	header := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}
	var sets [2]unix.CapUserData
	if err := unix.Capget(&header, &sets[0]); err != nil || sets[0].Permitted&t.lacks == 0 {
		return err
	}
	sets[0].Effective = sets[0].Permitted &^ those
	return unix.Capset(&header, &sets[0])
}

func setGroups(u User) error {
	// In a user namespace setgroups may be forbidden, which is harmless with no groups to shed.
	if err := unix.Setgroups(u.Groups); err != nil {
		if now, _ := unix.Getgroups(); len(now) > 0 {
			return err
		}
	}
	return setEffective(unix.SYS_SETRESGID, u.GID)
}

// setEffective makes the raw call, since Go's wrappers change every thread.
func setEffective(call uintptr, id int) error {
	const unchanged = ^uintptr(0)
	if _, _, errno := unix.RawSyscall(call, unchanged, uintptr(id), unchanged); errno != 0 {
		return errno
	}
	return nil
}

// Wait gives up the thread and the user's rights while it runs fn, which must touch no file.
func (t *Thread) Wait(fn func()) {
	t.leave()
	fn()
	if err := t.enter(); err != nil {
		panic(err) // the caller must not go on as root
	}
}

// Reader returns a reader that gives up the thread while it waits for r.
func (t *Thread) Reader(r io.Reader) io.Reader { return stream{t, r.Read} }

// Writer returns a writer that gives up the thread while it waits for w.
func (t *Thread) Writer(w io.Writer) io.Writer { return stream{t, w.Write} }

type stream struct {
	thread *Thread
	move   func([]byte) (int, error)
}

func (s stream) Read(p []byte) (n int, err error) {
	s.thread.Wait(func() { n, err = s.move(p) })
	return n, err
}

func (s stream) Write(p []byte) (int, error) { return s.Read(p) }
