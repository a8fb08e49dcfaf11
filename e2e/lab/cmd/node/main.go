//go:build linux

// Command node turns new namespaces inside a lab into a machine that can run a kubelet:
//
//	node NAME DIR CGROUP
//
// DIR keeps its /var/lib and /var/log, and CGROUP becomes the root of the cgroups that it sees.
// It prints a line when it is ready. Then it starts each command that arrives on its input as a JSON
// array, with the output in /var/log/PROGRAM.log and the process id in /run/PROGRAM.pid.
// It is the first process, so all else ends when it does.
//
// With no arguments it only holds its namespaces, as a pod's pause container.
package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime"
	"strconv"

	"golang.org/x/sys/unix"
)

// Only the first thread enters the new cgroup namespace, so it must start every command.
func init() { runtime.LockOSThread() }

func main() {
	log.SetFlags(0)
	if os.Getpid() != 1 {
		log.Fatal("node: these namespaces are not new")
	}
	go collectOrphans()
	if len(os.Args) == 1 {
		stop := make(chan os.Signal, 1)
		signal.Notify(stop, unix.SIGINT, unix.SIGTERM)
		<-stop
		return
	}
	if err := run(os.Args[1], os.Args[2], os.Args[3]); err != nil {
		log.Fatal("node: ", err)
	}
}

func run(name, dir, cgroup string) error {
	hierarchies, err := enterCgroups(cgroup)
	if err != nil {
		return fmt.Errorf("make its cgroups: %w", err)
	}
	if err := errors.Join(mountPrivately(dir, hierarchies), unix.Sethostname([]byte(name))); err != nil {
		return fmt.Errorf("make its mounts: %w", err)
	}
	fmt.Println("ready")
	for input := json.NewDecoder(os.Stdin); ; {
		var command []string
		if err := input.Decode(&command); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if err := start(command); err != nil {
			return err
		}
	}
}

func start(command []string) error {
	name := filepath.Base(command[0])
	output, err := os.OpenFile("/var/log/"+name+".log", os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	if err != nil {
		return err
	}
	defer output.Close()
	cmd := exec.Command(command[0], command[1:]...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = "/", output, output
	if err := cmd.Start(); err != nil {
		return err
	}
	return os.WriteFile("/run/"+name+".pid", []byte(strconv.Itoa(cmd.Process.Pid)), 0o644)
}

func collectOrphans() {
	ended := make(chan os.Signal, 1)
	signal.Notify(ended, unix.SIGCHLD)
	for range ended {
		for pid := 1; pid > 0; {
			pid, _ = unix.Wait4(-1, nil, unix.WNOHANG, nil)
		}
	}
}
