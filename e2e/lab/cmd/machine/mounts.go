//go:build linux

package main

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"

	"sallyport/e2e/lab/servers"
)

// mountPrivately gives the machine its own /proc, /run and /etc. The real /run has the
// sockets of the real machine's engine, containerd, resolver and firewall, which an
// engine would find and use. What is written to /etc lasts only as long as the lab.
func mountPrivately() error {
	const upper, work = "/run/etc/upper", "/run/etc/work"
	for _, step := range []func() error{
		func() error { return unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, "") },
		func() error {
			return unix.Mount("proc", "/proc", "proc", unix.MS_NOSUID|unix.MS_NODEV|unix.MS_NOEXEC, "")
		},
		func() error { return unix.Mount("run", "/run", "tmpfs", 0, "mode=755") },
		func() error { return errors.Join(os.MkdirAll(upper, 0o755), os.Mkdir(work, 0o755)) },
		func() error {
			return unix.Mount("etc", "/etc", "overlay", 0, "lowerdir=/etc,upperdir="+upper+",workdir="+work)
		},
		func() error { return replace("/etc/resolv.conf", "nameserver "+servers.Main.String()+"\n") },
		func() error { return replace("/etc/hosts", "127.0.0.1 localhost\n::1 localhost\n") },
		func() error { return unix.Mount("", "/", "", unix.MS_REC|unix.MS_SHARED, "") }, // as systemd leaves it
	} {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

// replace does not write through a link.
func replace(path, content string) error {
	return errors.Join(os.RemoveAll(path), os.WriteFile(path, []byte(content), 0o644))
}
