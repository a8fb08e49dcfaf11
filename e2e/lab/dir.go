package lab

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"
)

const (
	labsDir = "/tmp" // not $TMPDIR: a socket's path must be short
	// claimed is the file that shows that a lab has locked its directory.
	claimed = "claimed"
)

// claimDir gives the lab a directory, and holds a lock on it until remove is called
// or the process dies. It first removes those whose labs died.
func (l *Lab) claimDir() (remove func() error, err error) {
	if err := checkIDs(); err != nil {
		return nil, err
	}
	syscall.Umask(0o022) // the launcher's user reads what the lab writes
	removeAbandoned()
	if l.dir, err = os.MkdirTemp(labsDir, Prefix); err != nil {
		return nil, err
	}
	lock, err := os.Open(l.dir)
	if err != nil {
		return nil, errors.Join(err, os.Remove(l.dir))
	}
	remove = func() error { return errors.Join(removeLab(l.dir), lock.Close()) }
	err = errors.Join(
		syscall.Flock(int(lock.Fd()), syscall.LOCK_EX),
		os.WriteFile(filepath.Join(l.dir, claimed), nil, 0o644),
		os.Chmod(l.dir, 0o755), // the launcher runs as another user
	)
	if err != nil {
		return nil, errors.Join(err, remove())
	}
	return remove, nil
}

func removeAbandoned() {
	marks, _ := filepath.Glob(filepath.Join(labsDir, Prefix+"*", claimed))
	for _, mark := range marks {
		dir := filepath.Dir(mark)
		lock, err := os.OpenFile(dir, os.O_RDONLY|syscall.O_NOFOLLOW, 0)
		if err != nil {
			continue
		}
		info, err := lock.Stat()
		mine := err == nil && int(info.Sys().(*syscall.Stat_t).Uid) == os.Getuid()
		if mine && syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB) == nil {
			_ = removeLab(dir) // the next lab tries again
		}
		_ = lock.Close()
	}
}

// removeLab removes what a lab has outside its engine and its namespaces.
func removeLab(dir string) error {
	stopDaemons(dir)
	return errors.Join(removeCgroups(filepath.Base(dir)), os.RemoveAll(dir))
}

// stopDaemons stops the daemons of a lab's homes.
func stopDaemons(dir string) {
	homes, _ := filepath.Glob(filepath.Join(dir, "*", homeName))
	for _, home := range homes {
		_, _ = output("env", "SALLYPORT_HOME="+home, filepath.Join(dir, "bin", "launcher"), "stop") // there may be none to stop
	}
}

// removeCgroups removes the cgroup of that name and those below it, from every hierarchy.
func removeCgroups(name string) (err error) {
	const root = "/sys/fs/cgroup"
	tops, _ := filepath.Glob(filepath.Join(root, "*", name))
	for _, top := range append(tops, filepath.Join(root, name)) {
		var groups []string
		_ = filepath.WalkDir(top, func(path string, d fs.DirEntry, err error) error {
			if err == nil && d.IsDir() {
				groups = append(groups, path)
			}
			return nil
		})
		for _, group := range groups { // in version 1 not even a kill ends a process that runc was holding frozen
			_ = os.WriteFile(filepath.Join(group, "freezer.state"), []byte("THAWED"), 0) // only the freezer has it
		}
		for _, group := range slices.Backward(groups) {
			// A cgroup is busy for a moment after its last process has ended.
			if !poll(func() bool { err = os.Remove(group); return !errors.Is(err, syscall.EBUSY) }) {
				return err
			}
		}
	}
	return nil
}
