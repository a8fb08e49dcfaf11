package home

import (
	"errors"
	"os"
	"path/filepath"
	"syscall"
)

// A foreground command, or a local program with a tied sandbox, holds a file locked for it. The
// kernel lets go only when the process ends, so the daemon can tell one that has gone from one
// that is suspended, or cannot reach it.

func (d Dir) ownerFile(instance string) string {
	return filepath.Join(d.file("owners"), filepath.Base(instance))
}

// Own marks this process as the owner of a sandbox, until it ends or calls release.
func (d Dir) Own(instance string) (release func(), err error) {
	if err := os.MkdirAll(d.file("owners"), 0o700); err != nil {
		return nil, err
	}
	file, err := os.OpenFile(d.ownerFile(instance), os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return nil, err
	}
	release = func() {
		d.ForgetOwner(instance)
		_ = file.Close()
	}
	if err := syscall.Flock(int(file.Fd()), syscall.LOCK_EX); err != nil {
		release()
		return nil, err
	}
	return release, nil
}

// HasOwner reports whether a process that called Own is still there.
func (d Dir) HasOwner(instance string) bool {
	file, err := os.Open(d.ownerFile(instance))
	if err != nil {
		return !errors.Is(err, os.ErrNotExist)
	}
	defer file.Close()
	return syscall.Flock(int(file.Fd()), syscall.LOCK_SH|syscall.LOCK_NB) != nil
}

// ForgetOwner deletes what an owner that was killed has left.
func (d Dir) ForgetOwner(instance string) { _ = os.Remove(d.ownerFile(instance)) }
