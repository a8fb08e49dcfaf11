// Package modeltext formats command results and long text for a language model, within
// a limit in characters.
package modeltext

import (
	"fmt"
	"strings"
	"unicode/utf8"

	"sallyport/api/commands"
)

// NoOutput stands for empty output.
const NoOutput = "(no output)"

// Result formats a command's result within limit characters; 0 means no limit. It keeps the
// head and tail of the output. It always reports dropped output and the process's status,
// even if those alone are over the limit.
func Result(r commands.Result, limit int) string {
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
// of the cut included; 0 means no limit.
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
	keep = limit - len(fmt.Sprintf(format, total))
	if keep < 0 {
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
