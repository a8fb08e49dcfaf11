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

// runOwn opens a lab with an engine of its own. Outside, it prepares what needs the
// real network, and runs this program again under cmd/machine. Inside, it starts the engine.
// All that runs in there ends with the pid namespace, however the program ends.
func runOwn(work func(*Lab) int) (status int, err error) {
	l := &Lab{kind: ownEngine, dir: os.Getenv(insideVar), socketGroup: dockerGroup}
	if l.dir != "" {
		if err := errors.Join(os.Unsetenv(insideVar), l.startInside()); err != nil {
			return 0, err
		}
		return work(l), nil
	}

	for _, program := range []string{"dockerd", "docker", "git"} {
		if _, err := exec.LookPath(program); err != nil {
			return 0, fmt.Errorf("%w: %s is not installed", ErrUnavailable, program)
		}
	}
	if err := canClone(newMachine); err != nil {
		return 0, fmt.Errorf("%w: root cannot make namespaces here, as in most containers (%w)", ErrUnavailable, err)
	}
	if _, err := imageScript("rootfs.sh"); err != nil {
		return 0, err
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

func (l *Lab) startInside() (err error) {
	l.socket = filepath.Join(l.dir, "docker.sock")
	l.dockerd = &Dockerd{lab: l}
	err = errors.Join(os.Setenv("DOCKER_HOST", "unix://"+l.socket), os.Setenv("DOCKER_CONFIG", filepath.Join(l.dir, "docker-config")))
	if err != nil {
		return err
	}
	if err := errors.Join(l.dockerd.start(), l.awaitServers()); err != nil {
		return err
	}
	if l.image, err = imageScript("build.sh"); err != nil {
		return err
	}
	_, err = docker("network", "create", Network)
	return err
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
