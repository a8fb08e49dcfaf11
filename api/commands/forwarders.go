package commands

// These are copies, since their new packages import this one: see modeltext and agentproto.

import (
	"fmt"
	"regexp"
	"strings"
	"unicode/utf8"
)

// NoOutput stands for empty output.
const NoOutput = "(no output)"

// Text words a result for a model, within limit characters; 0 is off. It keeps the head
// and tail of the output, and always says what was dropped and how the process stands,
// even if that alone is over the limit.
func Text(r Result, limit int) string {
	var before, after string
	if r.DroppedBytes > 0 {
		before = fmt.Sprintf("[%d earlier bytes of output were dropped]\n", r.DroppedBytes)
	}
	if r.TimedOut {
		after = fmt.Sprintf("\nTimed out after %g s, and was killed.", float64(r.WallTimeMS/100)/10)
	}
	if r.ExitCode == nil {
		after += "\nStill running, with process id " + r.ProcessID
	} else if *r.ExitCode != 0 {
		after += fmt.Sprintf("\nExit code: %d", *r.ExitCode)
	}
	if r.Output == "" {
		return before + NoOutput + after
	}
	if after != "" {
		r.Output = strings.TrimSuffix(r.Output, "\n")
	}
	if limit > 0 {
		limit = max(limit-len(before)-len(after), 1)
	}
	return before + HeadTail(r.Output, limit) + after
}

// HeadTail cuts the middle out of s, so that it has at most limit characters, the mark
// of the cut included; 0 is off.
func HeadTail(s string, limit int) string {
	keep, mark := planCut(s, limit, "\n[... %d characters cut ...]\n")
	if mark == "" {
		return s
	}
	tail := len(s)
	for range keep / 2 {
		_, size := utf8.DecodeLastRuneInString(s[:tail])
		tail -= size
	}
	return first(s, keep-keep/2) + mark + s[tail:]
}

// Head is HeadTail for reads and listings: it cuts the end.
func Head(s string, limit int) string {
	keep, mark := planCut(s, limit, "\n[... %d more characters cut]")
	if mark == "" {
		return s
	}
	return first(s, keep) + mark
}

// planCut returns how many characters of s fit beside the mark, which is "" if all do.
func planCut(s string, limit int, format string) (keep int, mark string) {
	total := utf8.RuneCountInString(s)
	if limit <= 0 || total <= limit {
		return total, ""
	}
	if keep = limit - len(fmt.Sprintf(format, total)); keep < 0 {
		return limit - 1, "…"
	}
	return keep, fmt.Sprintf(format, total-keep)
}

func first(s string, n int) string {
	for i := range s {
		if n == 0 {
			return s[:i]
		}
		n--
	}
	return s
}

// Errorf returns an Error.
func Errorf(code Code, format string, args ...any) *Error {
	return &Error{Code: code, Message: fmt.Sprintf(format, args...)}
}

// UnknownProcess is the error for an id that names no process.
func UnknownProcess(id string) *Error {
	return Errorf(CodeUnknownProcess, "no process has the id %.64q: it never existed, or its exit code has been collected", id)
}

var processID = regexp.MustCompile(`^[A-Za-z0-9_-]{1,64}$`)

// IsProcessID reports whether id has the form of one.
func IsProcessID(id string) bool { return processID.MatchString(id) }

// HTTPStatus is e.Code.HTTPStatus.
func (e *Error) HTTPStatus() int { return e.Code.HTTPStatus() }
