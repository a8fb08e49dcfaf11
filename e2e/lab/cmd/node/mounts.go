//go:build linux

package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// kubeletSettings are the kernel settings that a kubelet insists on. They belong to
// the real machine, so the node shows it these values and changes none.
var kubeletSettings = map[string]string{
	"vm/overcommit_memory":      "1",
	"vm/panic_on_oom":           "0",
	"kernel/panic":              "10",
	"kernel/panic_on_oops":      "1",
	"kernel/keys/root_maxkeys":  "1000000",
	"kernel/keys/root_maxbytes": "25000000",
}

// wholeProc is a proc with nothing mounted over its files. Without one, the kernel
// lets no pod with a user namespace mount its own.
const wholeProc = "/run/proc"

// mountPrivately gives the node its own state, and leaves it no kernel setting to write but those of its network.
func mountPrivately(dir string, cgroups []hierarchy) error {
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return err
	}
	err := errors.Join(
		mount("tmpfs", "/run", 0, "mode=755"), mount("proc", "/proc", 0, ""), mount("proc", wholeProc, 0, ""),
		bind("/proc/sys", "/proc/sys"), unix.Mount("", "/proc/sys", "", unix.MS_BIND|unix.MS_REMOUNT|unix.MS_RDONLY, ""),
		bind(wholeProc+"/sys/net", "/proc/sys/net"),
		mount("sysfs", "/sys", unix.MS_RDONLY, ""), mount("tmpfs", cgroupRoot, 0, "mode=755"),
	)
	for _, h := range cgroups {
		err = errors.Join(err, h.mount())
	}
	for name, value := range kubeletSettings {
		file := filepath.Join("/run", filepath.Base(name))
		err = errors.Join(err, os.WriteFile(file, []byte(value+"\n"), 0o644), bind(file, "/proc/sys/"+name))
	}
	for _, name := range []string{"lib", "log"} {
		own := filepath.Join(dir, name)
		err = errors.Join(err, os.MkdirAll(own, 0o755), bind(own, "/var/"+name))
	}
	return errors.Join(err, unix.Mount("", "/", "", unix.MS_REC|unix.MS_SHARED, ""))
}

func mount(kind, at string, flags uintptr, options string) error {
	if err := errors.Join(os.MkdirAll(at, 0o755), unix.Mount(kind, at, kind, flags, options)); err != nil {
		return fmt.Errorf("mount %s: %w", at, err)
	}
	return nil
}

func bind(from, at string) error {
	if err := unix.Mount(from, at, "", unix.MS_BIND, ""); err != nil {
		return fmt.Errorf("mount %s: %w", at, err)
	}
	return nil
}
