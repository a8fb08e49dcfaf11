package lab

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

const (
	// insideVar tells a program that it runs inside a lab's namespaces, and names the lab's directory.
	insideVar = "SALLYPORT_LAB_INSIDE"

	newMachine = unix.CLONE_NEWNET | unix.CLONE_NEWPID | unix.CLONE_NEWNS
)

// runOwn opens a lab with an engine of its own, or with p if that is not nil. Outside, it prepares what needs the
// real network, and runs this program again under cmd/machine. Inside, it starts the engine.
// All that runs in there ends with the pid namespace, however the program ends.
func runOwn(p Platform, work func(*Lab) int) (status int, err error) {
	l := &Lab{kind: ownEngine, dir: os.Getenv(insideVar), socketGroup: dockerGroup}
	needs, start := []string{"dockerd", "docker", "git"}, l.startInside
	if p != nil {
		l.kind, l.platform, needs, start = onPlatform, p, []string{"git"}, l.startPlatform
	} else if l.flavour, err = chosenFlavour(); err != nil {
		return 0, err
	}
	if l.dir != "" {
		if err := errors.Join(os.Unsetenv(insideVar), start()); err != nil {
			return 0, err
		}
		return work(l), nil
	}

	for _, program := range needs {
		if _, err := exec.LookPath(program); err != nil {
			return 0, fmt.Errorf("%w: %s is not installed", ErrUnavailable, program)
		}
	}
	if err := canClone(newMachine); err != nil {
		return 0, fmt.Errorf("%w: root cannot make namespaces here, as in most containers (%w)", ErrUnavailable, err)
	}
	if p != nil {
		if err := p.Prepare(); err != nil {
			return 0, err
		}
	}
	if _, err := buildScript("docker/sandbox/rootfs.sh"); err != nil {
		return 0, err
	}
	if l.flavour.Name != "" {
		if _, err := buildScript(treeScript); err != nil {
			return 0, err
		}
	}
	remove, err := l.claimDir()
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, remove()) }()
	self, err := os.Executable()
	if err = errors.Join(err, l.buildPrograms()); err != nil {
		return 0, err
	}
	cmd := exec.Command(l.program("machine"), append([]string{l.dir, self}, os.Args[1:]...)...)
	cmd.Env = append(slices.DeleteFunc(os.Environ(), leadsOutside), insideVar+"="+l.dir, "GOPROXY=off")
	return runChild(cmd, &syscall.SysProcAttr{Cloneflags: newMachine})
}

// leadsOutside reports whether a variable points programs at the machine's engine, proxy or home.
func leadsOutside(pair string) bool {
	name, _, _ := strings.Cut(strings.ToUpper(pair), "=")
	return strings.HasPrefix(name, "DOCKER_") || strings.HasSuffix(name, "_PROXY") || name == "SALLYPORT_HOME"
}

func (l *Lab) startPlatform() (err error) {
	l.socket = noSocket
	if err := l.awaitServers(); err != nil {
		return err
	}
	l.image, err = l.platform.Start(l)
	return err
}

func (l *Lab) startInside() (err error) {
	l.socket = filepath.Join(l.dir, "docker.sock")
	l.dockerd = &Dockerd{lab: l}
	if l.flavour.Name != "" {
		if err := l.setUpFlavour(); err != nil {
			return fmt.Errorf("set up %s: %w", l.flavour.Name, err)
		}
	}
	err = errors.Join(os.Setenv("DOCKER_HOST", "unix://"+l.socket), os.Setenv("DOCKER_CONFIG", filepath.Join(l.dir, "docker-config")))
	if err != nil {
		return err
	}
	if err := errors.Join(l.dockerd.start(), l.awaitServers()); err != nil {
		return err
	}
	if l.image, err = buildScript("docker/sandbox/build.sh"); err != nil {
		return err
	}
	_, err = docker("network", "create", Network)
	return err
}

// setUpFlavour does what the machine's administrator and login would have done for the engine.
// All of it is in the lab's own /etc, /run and mounts.
func (l *Lab) setUpFlavour() error {
	const subordinateIDs = userName + ":543210000:65536\n"
	// The sockets are in their usual places, and also in the lab's directory, which is seen from outside.
	run, usual := l.dockerd.path("run"), "/run/podman"
	switch f := l.flavour; {
	case f.Podman && f.Rootless:
		l.socket, usual = filepath.Join(run, "podman", "podman.sock"), runtimeDir
	case f.Rootless:
		l.socket, usual = filepath.Join(run, "docker.sock"), runtimeDir
	case f.Podman:
		l.socket = filepath.Join(run, "podman.sock")
	}
	err := errors.Join(
		appendTo("/etc/passwd", fmt.Sprintf("%s:x:%d:%d::%s:/bin/sh\n", userName, userID, userGroup, l.dockerd.path("home"))),
		appendTo("/etc/group", fmt.Sprintf("%s:x:%d:\n", userName, userGroup)),
		appendTo("/etc/subuid", subordinateIDs), appendTo("/etc/subgid", subordinateIDs),
		os.MkdirAll(filepath.Dir(l.socket), 0o755), os.MkdirAll(l.dockerd.path("home"), 0o755),
		// As udev leaves it, which a machine without udev does not.
		unix.Mount("net", "/dev/net", "tmpfs", 0, "mode=755"),
		unix.Mknod("/dev/net/tun", unix.S_IFCHR, int(unix.Mkdev(10, 200))), os.Chmod("/dev/net/tun", 0o666),
	)
	if l.flavour.Rootless {
		err = errors.Join(err, give(run), os.Chmod(run, 0o700), give(l.dockerd.path("home")))
	} else if !l.flavour.Podman {
		return err
	}
	return errors.Join(err, os.MkdirAll(usual, 0o755), unix.Mount(run, usual, "", unix.MS_BIND, ""))
}

func appendTo(path, text string) error {
	old, _ := os.ReadFile(path) // it may not exist
	return errors.Join(os.RemoveAll(path), os.WriteFile(path, append(old, text...), 0o644))
}

func canClone(flags uintptr) error {
	trial := exec.Command("true")
	trial.SysProcAttr = &syscall.SysProcAttr{Cloneflags: flags}
	return trial.Run()
}

// runChild runs cmd with this process's output, and returns its exit status. The child
// dies with this process. An interrupt kills only the child, so that the caller can clean up.
func runChild(cmd *exec.Cmd, attr *syscall.SysProcAttr) (status int, err error) {
	runtime.LockOSThread() // Pdeathsig follows the thread
	defer runtime.UnlockOSThread()
	attr.Pdeathsig = syscall.SIGKILL
	cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = os.Stdout, os.Stderr, attr
	interrupted, done := make(chan os.Signal, 1), make(chan error, 1)
	signal.Notify(interrupted, os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer signal.Stop(interrupted)
	if err := cmd.Start(); err != nil {
		return 0, err
	}
	go func() { done <- cmd.Wait() }()
	select {
	case err = <-done:
	case <-interrupted:
		_ = cmd.Process.Kill()
		err = <-done
	}
	if exit, ran := errors.AsType[*exec.ExitError](err); ran {
		return max(exit.ExitCode(), 1), nil
	}
	return 0, err
}
