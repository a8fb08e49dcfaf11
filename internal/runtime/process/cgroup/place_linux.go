package cgroup

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// Place says where a supervisor's children can be limited. Each controller is in one of the two maps.
type Place struct {
	// Groups are not made yet.
	Groups map[Controller]Group
	// Missing holds the cause and the fix.
	Missing map[Controller]error
}

// Find returns a place for cgroups of the given name, which must be new. Unless the supervisor
// already is in a delegated part of the tree, it asks systemd to move it to one.
func Find(ctx context.Context, name string, supervisor int) Place {
	_, err := os.Stat("/run/systemd/system")
	hasSystemd := err == nil
	// Root can write every cgroup, but systemd may undo what it finds in its own.
	if !hasSystemd || os.Geteuid() != 0 {
		if p := near(mountPoint, membership(supervisor), name); len(p.Groups) > 0 || !hasSystemd {
			return p
		}
	}
	if err := enterScope(ctx, name, supervisor); err != nil {
		return Place{Missing: map[Controller]error{Memory: err, CPU: err}}
	}
	return near(mountPoint, membership(supervisor), name)
}

// membership returns the path of a process's cgroup for each controller of version 1, and
// under the empty name for version 2.
func membership(pid int) map[Controller]string {
	text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cgroup", pid)) // a kernel without cgroups has none
	paths := map[Controller]string{}
	for line := range strings.Lines(string(text)) {
		_, rest, _ := strings.Cut(strings.TrimSuffix(line, "\n"), ":")
		controllers, path, _ := strings.Cut(rest, ":")
		if strings.HasPrefix(path+"/", "/../") { // outside the cgroup namespace
			continue
		}
		for c := range strings.SplitSeq(controllers, ",") {
			paths[Controller(c)] = path
		}
	}
	return paths
}

// near returns the place that a process with the given membership has without moving.
func near(top string, paths map[Controller]string, name string) Place {
	p := Place{map[Controller]Group{}, map[Controller]error{}}
	for _, c := range []Controller{Memory, CPU} {
		path, v1 := paths[c]
		parent, err := filepath.Join(top, string(c), path), error(nil)
		if v1 {
			err = checkDelegated(parent)
		} else {
			parent, err = parentV2(top, paths[""], c)
		}
		if err != nil {
			p.Missing[c] = err
		} else {
			p.Groups[c] = Group{c, filepath.Join(parent, name), v1}
		}
	}
	return p
}

// parentV2 returns a cgroup whose children have c. That is the one above path, since in
// version 2 only the root can have both processes and such children.
func parentV2(top, path string, c Controller) (string, error) {
	parent := filepath.Join(top, filepath.Dir(path))
	if _, err := os.Stat(filepath.Join(top, "cgroup.type")); path == "" || path == "/" && err == nil { // the true root has no type
		return "", errors.New("the daemon is at the top of the cgroups that it can see; start it in a child of a cgroup that this user can write")
	}
	if err := checkDelegated(parent); err != nil {
		return "", err
	}
	available, _ := os.ReadFile(filepath.Join(parent, "cgroup.controllers"))
	if !slices.Contains(strings.Fields(string(available)), string(c)) {
		return "", fmt.Errorf("the %s controller is not delegated to %s; under systemd, give user@.service the setting Delegate=cpu memory pids, and log in again", c, parent)
	}
	if err := write(parent, "cgroup.subtree_control", "+"+c); err != nil {
		return "", fmt.Errorf("%w; move the processes of that cgroup to a child of it", err)
	}
	return parent, nil
}

// checkDelegated fails unless this user may make cgroups in dir, and move processes among them.
func checkDelegated(dir string) error {
	// A user's own slices are writable, but systemd turns their controllers off as it sees fit.
	if strings.HasSuffix(dir, ".slice") || unix.Access(dir, unix.W_OK) != nil || unix.Access(filepath.Join(dir, procsFile), unix.W_OK) != nil {
		return fmt.Errorf("the cgroup %s is not delegated to this user; start the daemon in one that is", dir)
	}
	return nil
}
