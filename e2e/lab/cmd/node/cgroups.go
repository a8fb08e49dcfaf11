//go:build linux

package main

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

const cgroupRoot = "/sys/fs/cgroup"

// hierarchy is a mounted tree of cgroups.
type hierarchy struct{ path, kind, options string }

// enterCgroups moves this process to the named cgroup of every hierarchy, and makes that the root of a new namespace.
func enterCgroups(name string) (all []hierarchy, err error) {
	mounts, err := os.ReadFile("/proc/self/mounts")
	if err != nil {
		return nil, err
	}
	for line := range strings.Lines(string(mounts)) {
		f := strings.Fields(line)
		h := hierarchy{path: f[1], kind: f[2], options: f[3]}
		if !strings.HasPrefix(h.kind, "cgroup") || !strings.HasPrefix(h.path, cgroupRoot) {
			continue
		}
		if err := h.enter(name); err != nil {
			return nil, err
		}
		all = append(all, h)
	}
	return all, unix.Unshare(unix.CLONE_NEWCGROUP)
}

func (h hierarchy) enter(name string) error {
	group := h.path
	for part := range strings.SplitSeq(name, "/") {
		parent := group
		group = filepath.Join(parent, part)
		if err := os.MkdirAll(group, 0o755); err != nil {
			return err
		}
		if h.unified() && parent != h.path {
			if err := passControllersOn(parent); err != nil {
				return err
			}
		}
		if h.kind == "cgroup" && strings.Contains(h.options, "cpuset") { // a new one has no processors
			if err := errors.Join(inherit(parent, group, "cpuset.cpus"), inherit(parent, group, "cpuset.mems")); err != nil {
				return err
			}
		}
	}
	return join(group)
}

// unified reports whether the hierarchy is the only one, of version 2.
func (h hierarchy) unified() bool { return h.path == cgroupRoot }

func join(group string) error {
	return os.WriteFile(filepath.Join(group, "cgroup.procs"), []byte("0"), 0)
}

// passControllersOn lets the children of a cgroup of version 2 use its controllers. It must have no process of its own.
func passControllersOn(group string) error {
	controllers, err := os.ReadFile(filepath.Join(group, "cgroup.controllers"))
	if err != nil {
		return err
	}
	enable := "+" + strings.Join(strings.Fields(string(controllers)), " +")
	return os.WriteFile(filepath.Join(group, "cgroup.subtree_control"), []byte(enable), 0)
}

func inherit(parent, child, file string) error {
	value, err := os.ReadFile(filepath.Join(parent, file))
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(child, file), value, 0)
}

// mount shows the part of the hierarchy that is in this thread's namespace.
func (h hierarchy) mount() error {
	var options []string // of version 2 they are the whole machine's, and a namespace cannot set them
	for option := range strings.SplitSeq(h.options, ",") {
		if h.kind == "cgroup" && !slices.Contains(mountFlags, option) && !strings.HasPrefix(option, "release_agent=") {
			options = append(options, option)
		}
	}
	if err := mount(h.kind, h.path, 0, strings.Join(options, ",")); err != nil || !h.unified() {
		return err
	}
	own := filepath.Join(h.path, "init")
	return errors.Join(os.Mkdir(own, 0o755), join(own), passControllersOn(h.path))
}

var mountFlags = []string{"rw", "nosuid", "nodev", "noexec", "relatime", "noatime"}
