// Package cli is the launcher's commands and their terminal output. Data goes to
// stdout and messages to stderr, and outside text passes through package text.
package cli

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"sallyport/internal/text"
	"sallyport/internal/version"
)

// Exit codes of our own. Commands that pass on another program's code use
// exitOurs for every failure, so that the two are never confused.
const (
	exitFailure = 1
	exitUsage   = 2
	exitOurs    = 125

	passesExitCode = "passes-exit-code" // an annotation on such commands
)

// exitError ends the program with a code, and a message unless err is nil.
type exitError struct {
	code int
	err  error
}

func exitWith(code int, err error) error { return &exitError{code, err} }

func (e *exitError) Error() string {
	if e.err == nil {
		return fmt.Sprintf("exit status %d", e.code)
	}
	return e.err.Error()
}

// Main runs the command that args name and returns its exit code.
func Main(args []string) int {
	root := newRootCommand()
	root.SetArgs(args)
	started := false // cobra gets this far only with valid flags and arguments
	root.PersistentPreRun = func(*cobra.Command, []string) { started = true }

	cmd, err := root.ExecuteC()
	if err == nil {
		return 0
	}
	code := exitFailure
	if !started {
		code, err = exitUsage, fmt.Errorf("%w; see '%s --help'", err, cmd.CommandPath())
	}
	if cmd.Annotations[passesExitCode] != "" {
		code = exitOurs
	}
	if exit, ok := errors.AsType[*exitError](err); ok {
		code, err = exit.code, exit.err
	}
	if err != nil {
		root.PrintErrln("launcher:", text.Lines(err.Error()))
	}
	return code
}

func newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:           "launcher",
		Short:         "Run programs in sandboxes whose only way out is a proxy that you control",
		Version:       version.Version,
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	group := func(title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title + ":"})
		for _, cmd := range commands {
			cmd.GroupID = title
			root.AddCommand(cmd)
		}
	}
	cobra.EnableCommandSorting = false
	group("Sandboxes", newRunCommand(), newExecCommand(), newCopyCommand(), newSnapshotCommand(), newMCPCommand(),
		newListCommand(), newURLCommand(), newForwardCommand(), newStartCommand(), newRemoveCommand())
	group("Approvals", newUICommand(), newWatchCommand(), newPromptsCommand(), newAnswerCommand(true), newAnswerCommand(false), newGrantsCommand())
	group("Policy", newAllowCommand(), newRevokeCommand(), newModeCommand(), newReloadCommand(), newLogCommand(), newPolicyCommand())
	group("Daemon", newServeCommand(), newStopCommand(), newInitCommand(), newDoctorCommand(), newVersionCommand())
	return root
}

func printNotes(cmd *cobra.Command, notes []string) {
	for _, note := range notes {
		cmd.PrintErrln("launcher:", text.Plain(note))
	}
}
