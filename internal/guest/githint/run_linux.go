package githint

import (
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"syscall"

	"sallyport/internal/guest/proc"
)

// watched are the commands that write the config, a worktree's record, or files of the working tree.
var watched = []string{
	"branch", "checkout", "cherry-pick", "config", "merge", "pull", "push", "rebase", "remote", "reset",
	"restore", "revert", "sparse-checkout", "stash", "submodule", "switch", "worktree",
}

func isWatched(arg string) bool { return slices.Contains(watched, arg) }

// Run runs git with args, and returns the code to exit with.
func Run(args []string) (code int) {
	git, err := os.Readlink(realLink)
	if err == nil {
		leavePath()
		code, err = run(git, args)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "sallyport:", err)
		return 1
	}
	proc.DieIfInterrupted(code)
	return code
}

func run(git string, args []string) (int, error) {
	if err := checkPrune(git, args); err != nil {
		return 0, err
	}
	become := func() (int, error) {
		return 0, os.NewSyscallError("running "+git, syscall.Exec(git, append([]string{git}, args...), os.Environ()))
	}
	if os.Getenv("GIT_TRACE2") != "" || !slices.ContainsFunc(args, isWatched) {
		return become()
	}
	trace, err := os.CreateTemp("", "git-trace-")
	if err != nil {
		return become()
	}
	defer func() { _, _ = trace.Close(), os.Remove(trace.Name()) }()

	cmd := exec.Command(git, args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	cmd.Env = append(os.Environ(), "GIT_TRACE2="+trace.Name(), "GIT_TRACE2_BRIEF=1")
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGTERM}
	signals := make(chan os.Signal, 1)
	for _, sig := range []os.Signal{syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM} {
		if !signal.Ignored(sig) {
			signal.Notify(signals, sig)
		}
	}
	if err := cmd.Start(); err != nil {
		return 0, err
	}
	go func() {
		for sig := range signals {
			_ = cmd.Process.Signal(sig) // it may have ended
		}
	}()
	if err := cmd.Wait(); cmd.ProcessState == nil {
		return 0, err
	}
	markAdded(git, args)
	if status := cmd.ProcessState.Sys().(syscall.WaitStatus); status.Signaled() {
		return 128 + int(status.Signal()), nil
	}
	return explain(os.Stderr, trace, cmd.ProcessState.ExitCode()), nil
}
