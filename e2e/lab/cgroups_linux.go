package lab

import (
	"errors"
	"os"
	"path/filepath"
	"syscall"
	"testing"
)

// labCgroups returns the cgroup of the closed lab in dir, once for each hierarchy with memory or CPU.
// Its child "given" is the ordinary user's.
func labCgroups(dir string) (groups []string, v2 bool) {
	const root = "/sys/fs/cgroup"
	name := filepath.Base(filepath.Dir(dir))
	if _, err := os.Stat(filepath.Join(root, "cgroup.controllers")); err == nil {
		return []string{filepath.Join(root, name)}, true
	}
	return []string{filepath.Join(root, "memory", name), filepath.Join(root, "cpu", name)}, false
}

// delegateCgroups needs root. Version 2 lets a user move a process only below a cgroup whose
// list of processes is that user's, so there attr starts the tests beside what they are given.
func (l *Lab) delegateCgroups(attr *syscall.SysProcAttr) error {
	groups, v2 := labCgroups(l.dir)
	for _, top := range groups {
		given := filepath.Join(top, "given")
		if err := errors.Join(os.Mkdir(top, 0o755), os.Mkdir(given, 0o755), give(given)); err != nil {
			return err
		}
	}
	if !v2 {
		return nil
	}
	top, controllers := groups[0], []byte("+memory +cpu")
	err := errors.Join(
		os.WriteFile(filepath.Join(top, "cgroup.subtree_control"), controllers, 0),
		os.WriteFile(filepath.Join(top, "given", "cgroup.subtree_control"), controllers, 0),
		give(filepath.Join(top, "cgroup.procs")), os.Mkdir(filepath.Join(top, "tests"), 0o755),
	)
	if err == nil {
		attr.CgroupFD, err = syscall.Open(filepath.Join(top, "tests"), syscall.O_RDONLY|syscall.O_CLOEXEC, 0)
		attr.UseCgroupFD = err == nil
	}
	return err
}

// Delegation is a part of the cgroup tree that a Home's user may write.
type Delegation struct {
	home *Home
	tops []string
}

// Delegate gives a Home of a closed lab cgroups of its own. It skips the test unless root
// opened the lab, on a machine whose cgroups root can write.
func (h *Home) Delegate(t testing.TB) Delegation {
	t.Helper()
	d := Delegation{home: h}
	groups, _ := labCgroups(h.lab.dir)
	for _, group := range groups {
		top := filepath.Join(group, "given", h.prefix)
		if err := os.Mkdir(top, 0o755); err != nil {
			t.Skip("it needs root, and memory and cpu cgroups that root can write")
		}
		Check(t, os.Mkdir(filepath.Join(top, "launcher"), 0o755))
		d.tops = append(d.tops, top)
	}
	return d
}

// Run is Home.Run from inside the delegation, where a daemon that it starts stays.
func (d Delegation) Run(t testing.TB, args ...string) Result {
	t.Helper()
	script := ""
	for _, top := range d.tops {
		script += "echo $$ >" + filepath.Join(top, "launcher", "cgroup.procs") + " && "
	}
	return d.home.RunProgram(t, "sh", append([]string{"-c", script + `exec "$0" "$@"`, d.home.lab.Launcher()}, args...)...)
}

// Cgroups returns those that the launcher has made.
func (d Delegation) Cgroups() (made []string) {
	for _, top := range d.tops {
		for _, parent := range []string{top, filepath.Join(top, "launcher")} {
			found, _ := filepath.Glob(filepath.Join(parent, "sallyport-*"))
			made = append(made, found...)
		}
	}
	return made
}
