package helper

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"sallyport/internal/confine"
	"sallyport/internal/link"
	"sallyport/internal/link/channel"
)

// staging is where root's supervisor gathers the sources of mounts, in its own mount namespace.
const staging = "/tmp"

// sysctls make the namespace behave as a container's does. None is needed for isolation.
var sysctls = map[string]string{
	"ipv4/tcp_tw_reuse":               "1", // or a busy sandbox would run out of ports
	"ipv4/ip_unprivileged_port_start": "0",
	"ipv4/icmp_ratemask":              "0",
}

// RunSupervisor runs a sandbox to its end. It needs new pid, mount and network
// namespaces, and CAP_SYS_ADMIN and CAP_NET_ADMIN over them. Bubblewrap makes a
// further user namespace, so nothing in the sandbox can have a right to this network.
func RunSupervisor() error {
	var config SupervisorConfig
	if err := initHelper(&config); err != nil {
		return err
	}
	// Bubblewrap looks its child up by a process id of this namespace.
	if err := unix.Mount("proc", "/proc", "proc", unix.MS_NOSUID|unix.MS_NODEV|unix.MS_NOEXEC, ""); err != nil {
		return fmt.Errorf("mounting /proc: %w", err)
	}
	for name, value := range sysctls {
		_ = os.WriteFile("/proc/sys/net/"+name, []byte(value), 0)
	}
	sockets, err := link.CreateLocal()
	if err != nil {
		return err
	}
	sidecars, err := channel.Listener(os.NewFile(channelFD, "channel"))
	if err != nil {
		return err
	}
	server, err := channel.NewServer(sidecars, sockets)
	if err != nil {
		return err
	}
	groups, err := openCgroups(config.Cgroups)
	if err != nil {
		return err
	}
	if os.Geteuid() == 0 {
		if err := stage(config.Options); err != nil {
			return fmt.Errorf("gathering the mounts: %w", err)
		}
	}
	if err := confine.Apply(confine.Sandbox); err != nil {
		return err
	}
	go server.Serve()
	code, err := runBwrap(config, groups)
	if err != nil {
		return err
	}
	exit := strconv.Itoa(code)
	if groups.ranOutOfMemory() {
		exit += OutOfMemory
	}
	_, err = os.NewFile(ownFD, "exit").WriteString(exit)
	return err
}

// initHelper reads a helper's config, and keeps its descriptors and mounts to itself.
func initHelper(config any) error {
	if os.Getpid() != 1 {
		return errors.New("this command is meant to be started by the launcher")
	}
	if err := json.NewDecoder(os.Stdin).Decode(config); err != nil {
		return fmt.Errorf("reading the launcher's config: %w", err)
	}
	// This takes in whatever the daemon inherited from its own starter.
	if err := unix.CloseRange(ReadyFD, ^uint(0), unix.CLOSE_RANGE_CLOEXEC); err != nil {
		return fmt.Errorf("closing descriptors: %w", err)
	}
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_SLAVE, ""); err != nil {
		return fmt.Errorf("%s: %w", NoRights, err)
	}
	return nil
}

// NoRights is in the output of a helper that got its namespaces, but no rights in them.
const NoRights = "cannot use the new namespaces"

// stage moves each option's source to where Nobody can reach it. The directories
// above the real one, such as root's home, may be closed.
func stage(options []Option) error {
	sources := map[int]*os.File{}
	for i, o := range options {
		if o.Source == "" {
			continue
		}
		source, err := os.OpenFile(o.Source, unix.O_PATH, 0)
		if err != nil {
			return err
		}
		defer source.Close()
		sources[i] = source
	}
	// Unbindable, so that a mount of the directory below does not take it along.
	if err := errors.Join(unix.Mount("tmpfs", staging, "tmpfs", 0, "mode=0755"), unix.Mount("", staging, "", unix.MS_UNBINDABLE, "")); err != nil {
		return err
	}
	for i, source := range sources {
		point := staging + "/" + strconv.Itoa(i)
		info, err := source.Stat()
		if err != nil {
			return err
		} else if info.IsDir() {
			err = os.Mkdir(point, 0o755)
		} else {
			err = os.WriteFile(point, nil, 0o644)
		}
		if err == nil {
			err = unix.Mount(fmt.Sprintf("/proc/self/fd/%d", source.Fd()), point, "", unix.MS_BIND|unix.MS_REC, "")
		}
		if err != nil {
			return fmt.Errorf("%s: %w", source.Name(), err)
		}
		options[i].Source = point
	}
	return nil
}

// runBwrap passes the options through a pipe, so that bubblewrap starts nothing until it is in the cgroups.
func runBwrap(config SupervisorConfig, groups cgroups) (code int, err error) {
	optionsEnd, options, err := os.Pipe()
	if err != nil {
		return 0, err
	}
	defer options.Close()
	cmd := &exec.Cmd{Path: config.Bwrap, Env: []string{}, ExtraFiles: []*os.File{os.NewFile(ReadyFD, "ready"), optionsEnd}}
	pass := func(content string) (fd string) {
		file, fileErr := memoryFile(content)
		err = errors.Join(err, fileErr)
		cmd.ExtraFiles = append(cmd.ExtraFiles, file)
		return strconv.Itoa(2 + len(cmd.ExtraFiles))
	}
	var args []string
	for _, o := range config.Options {
		args = append(args, o.Name)
		if o.Source != "" {
			args = append(args, o.Source)
		} else if o.Content != "" {
			args = append(args, pass(o.Content))
		}
		args = append(args, o.Args...)
	}
	list := strings.Join(args, "\x00") + "\x00"
	if strings.Count(list, "\x00") != len(args) {
		return 0, errors.New("a path or a variable holds a NUL character")
	}
	cmd.Args = append([]string{"bwrap", "--args", strconv.Itoa(ReadyFD + 1), "--"}, config.Command...)
	if err != nil {
		return 0, err
	}
	cmd.Stdout = &tail{file: os.Stdout}
	cmd.Stderr, cmd.WaitDelay = cmd.Stdout, time.Second
	err = cmd.Start()
	for _, file := range cmd.ExtraFiles {
		_ = file.Close()
	}
	if err != nil {
		return 0, err
	}
	if err := groups.add(cmd.Process.Pid); err != nil {
		return 0, errors.Join(err, cmd.Process.Kill())
	}
	_, _ = options.WriteString(list) // if it has died, its output says why
	_ = options.Close()
	if err := cmd.Wait(); cmd.ProcessState == nil {
		return 0, err
	}
	if status := cmd.ProcessState.Sys().(syscall.WaitStatus); status.Signaled() {
		return 128 + int(status.Signal()), nil
	}
	return cmd.ProcessState.ExitCode(), nil
}

func memoryFile(content string) (*os.File, error) {
	fd, err := unix.MemfdCreate("bwrap", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, err
	}
	file := os.NewFile(uintptr(fd), "bwrap")
	_, err = file.WriteAt([]byte(content), 0)
	return file, err
}

// Bounds on the file that holds a sandbox's output.
const (
	maxOutput  = 1 << 20
	keptOutput = 16 << 10
)

// tail appends to a file, and cuts it down to its end whenever it grows large. It
// never fails: a full disk must not end the sandbox's command.
type tail struct {
	file *os.File // readable, and in append mode
	size int64
}

func (t *tail) Write(p []byte) (int, error) {
	if t.size > maxOutput {
		end := make([]byte, keptOutput)
		n, _ := t.file.ReadAt(end, t.size-keptOutput)
		if t.file.Truncate(0) != nil {
			return len(p), nil
		}
		n, _ = t.file.Write(end[:n])
		t.size = int64(n)
	}
	n, _ := t.file.Write(p)
	t.size += int64(n)
	return len(p), nil
}
