package approver

import (
	"fmt"
	"time"

	"sallyport/api"
	"sallyport/internal/text"
)

// Waiting says how many connections a prompt holds, and for how much longer.
func Waiting(p api.Prompt) string {
	switch {
	case p.ProgramLeft:
		return "the program left"
	case p.Waiting == 0:
		return "none held"
	}
	return fmt.Sprintf("%d held, %s left", p.Waiting, text.ShortDuration(time.Until(p.Deadline)))
}

// RetryNote says what an answer does for a prompt that holds nothing. It is empty for any other.
func RetryNote(p api.Prompt) string {
	switch {
	case p.ProgramLeft:
		return "the program gave up waiting, so an answer counts for its next try"
	case p.Waiting == 0:
		return "it has been refused, so an answer counts for its next try"
	}
	return ""
}

// Warnings returns what must be read before a prompt is allowed.
func Warnings(p api.Prompt) (lines []string) {
	if p.Advice.Unicode != "" {
		lines = append(lines, "Reads as "+p.Advice.Unicode+".")
	}
	for _, w := range p.Advice.Warnings {
		lines = append(lines, w.Message)
	}
	return lines
}

// Wanted says what a prompt asks for.
func Wanted(p api.Prompt) string { return wanted(p.Subject, p.Summary) }

func wanted(subject api.Subject, summary string) string {
	if summary == "" {
		return subject.String()
	}
	return summary + " (" + subject.Address() + ")"
}

// FactLine writes a fact on one line.
func FactLine(f api.Fact) string { return f.Label + ": " + f.Text }

// DescribeClosed says what became of a prompt.
func DescribeClosed(p api.ClosedPrompt) string {
	line := fmt.Sprintf("%s %s for %s", wanted(p.Subject, p.Summary), p.Outcome, p.SandboxID)
	if p.By != "" {
		line += " by " + p.By
	}
	if p.Scope == "" {
		return line
	}
	scope := describeScope(p.Scope, p.TemporarySeconds)
	if p.Rule != "" && p.Rule != p.Address() {
		scope = p.Rule + " " + scope
	}
	return line + " (" + scope + ")"
}

// describeScope says how long an answer lasts. It does not round, since it says what is granted.
func describeScope(scope api.Scope, seconds int) string {
	switch {
	case scope == api.ScopeSandbox:
		return "for this sandbox"
	case scope != api.ScopeTemporary:
		return string(scope)
	case seconds == 0: // an answer from before its duration was logged
		return "for a while"
	case seconds%60 == 0:
		return fmt.Sprintf("for %dm", seconds/60)
	}
	return fmt.Sprint("for ", time.Duration(seconds)*time.Second)
}
