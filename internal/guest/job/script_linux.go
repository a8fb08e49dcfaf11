package job

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"sallyport/internal/guest/proc"
)

// maxArgument is just under the kernel's limit on one argument or variable.
const maxArgument = 127 << 10

// ScriptPath is where a process finds the script that it was started with.
var ScriptPath = "/proc/self/fd/" + strconv.Itoa(proc.ScriptFD)

// Program is what a job runs.
type Program struct {
	Args   []string
	Script string // if not empty, the content of ScriptPath
}

// ShellProgram runs a command of any length in shell.
func ShellProgram(shell string, login bool, command string) Program {
	p := Program{Args: []string{shell}}
	if login {
		p.Args = append(p.Args, "-l")
	}
	if len(command) > maxArgument {
		p.Script, command = command, ". "+ScriptPath
	} else if strings.HasPrefix(command, "-") || strings.HasPrefix(command, "+") {
		command = " " + command // not an option
	}
	p.Args = append(p.Args, "-c", command)
	return p
}

// PythonProgram runs code of any length. Output is unbuffered, so a timeout loses none.
func PythonProgram(python, code string) Program {
	var p Program
	if len(code) > maxArgument {
		p.Script, code = code, fmt.Sprintf(`exec(compile(open(%q, "rb").read(), "<string>", "exec"))`, ScriptPath)
	}
	p.Args = []string{python, "-u", "-c", code}
	return p
}

// CheckCommand refuses what no shell or interpreter can be given.
func CheckCommand(command string) error {
	if strings.Contains(command, "\x00") {
		return errors.New("a command cannot contain a NUL byte; write it as an escape")
	}
	return nil
}

// NewScript returns a file in memory, which needs no writable directory and leaves nothing behind.
func NewScript(content string) (*os.File, error) {
	fd, err := unix.MemfdCreate("script", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, fmt.Errorf("storing the command: %w", err)
	}
	f := os.NewFile(uintptr(fd), "script")
	if _, err := f.WriteString(content); err != nil {
		return nil, errors.Join(fmt.Errorf("storing the command: %w", err), f.Close())
	}
	return f, nil
}

// Quote makes s one word for a POSIX shell.
func Quote(s string) string { return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'" }
