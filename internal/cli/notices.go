package cli

import (
	"cmp"
	"fmt"
	"net"
	"slices"
	"strconv"
	"sync"

	"github.com/spf13/cobra"

	"sallyport/api"
	"sallyport/internal/allowlist"
	"sallyport/internal/record"
	"sallyport/internal/terminal/approver"
)

const (
	maxNotices      = 30
	maxSummaryLines = 15
)

// notices tells the person at a run about each held or refused destination, once. It
// never asks: the sandbox writes to the same terminal and could fake any question.
type notices struct {
	cmd  *cobra.Command
	page string

	mu      sync.Mutex
	shown   map[string]bool
	stopped bool
}

func (n *notices) show(e api.Event) {
	switch body := e.Body.(type) {
	case api.Prompt:
		if body.Waiting > 0 {
			n.once(body.ID, "holding %s; answer at %s or, in another terminal: launcher approve %s", approver.Wanted(body), n.page, body.ID)
		}
	case api.Record:
		if record.IsQuiet(body) {
			return
		}
		if body.Refused() {
			n.refused(body)
		} else if failedUpstream(body) {
			n.once(destination(body)+body.Error, "%s is allowed, but failed: %s", destination(body), body.Detail)
		}
	}
}

func (n *notices) refused(r api.Record) {
	line := fmt.Sprintf("refused %s: %s", refusedSubject(r), cause(r))
	if record.Unanswered(r) {
		line += "; its prompt ends with this run" + allowHint(r)
	}
	n.once(refusedSubject(r)+r.Reason, "%s", line)
}

// failedUpstream reports whether r was allowed, but got no answer from its host.
func failedUpstream(r api.Record) bool {
	endedHere := r.Error == "client_closed" || r.Error == "proxy_stopped"
	return r.Error != "" && (r.Status >= 500 || r.BytesDown == 0 && !endedHere)
}

func (n *notices) once(key, format string, args ...any) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.stopped || n.shown[key] {
		return
	}
	if n.shown == nil {
		n.shown = map[string]bool{}
	}
	n.shown[key] = true
	say(n.cmd, format, args...)
	if len(n.shown) == maxNotices {
		n.stopped = true
		say(n.cmd, "no more notices for this run; see %s", n.page)
	}
}

func (n *notices) stop() {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.stopped = true
}

// destination names what a record is about.
func destination(r api.Record) string {
	switch {
	case r.Host == "":
		return map[api.RecordKind]string{api.RecordPackets: "packets", api.RecordLookup: "lookups", api.RecordRequest: "requests", api.RecordConnection: "connections"}[r.Kind]
	case r.Port == 0:
		return r.Host
	}
	return net.JoinHostPort(r.Host, strconv.Itoa(int(r.Port)))
}

// refusedSubject names what a refusal is about: its request, if the host was not the trouble.
func refusedSubject(r api.Record) string {
	if subject := record.SubjectOf(r); subject.Method != "" {
		return subject.String()
	}
	return destination(r)
}

func cause(r api.Record) string { return cmp.Or(r.Detail, r.Reason) }

// refusals counts what was refused during a run, in bounded space.
type refusals struct {
	lines []refusal
	total int64
}

type refusal struct {
	api.Record
	count  int64
	denied bool // a person has denied it since, for good or for a while
}

// add takes the run's records, oldest first.
func (s *refusals) add(r api.Record) {
	if r.Kind == api.RecordAnswer && r.Verdict == api.VerdictDeny && r.Reason != string(api.ScopeOnce) {
		s.noteDenial(r)
	}
	if !r.Refused() || record.IsQuiet(r) {
		return
	}
	count := max(r.Count, 1)
	s.total += count
	i := slices.IndexFunc(s.lines, func(line refusal) bool {
		return refusedSubject(line.Record) == refusedSubject(r) && line.Reason == r.Reason && line.Detail == r.Detail
	})
	if i >= 0 {
		s.lines[i].count += count
	} else if len(s.lines) < maxSummaryLines {
		s.lines = append(s.lines, refusal{Record: r, count: count})
	}
}

// noteDenial keeps a flag from being offered for what a denial would still refuse.
func (s *refusals) noteDenial(answer api.Record) {
	rule, _ := allowlist.ParseRule(answer.Rule)
	for i, line := range s.lines {
		host, _ := allowlist.ParseHost(line.Host)
		if record.Unanswered(line.Record) && rule.Matches(allowlist.Target{Host: host, Port: line.Port}) &&
			(answer.Method == "" || line.Rule == record.SubjectOf(answer).String()) {
			s.lines[i].denied = true
		}
	}
}

func (s *refusals) print(cmd *cobra.Command) {
	if s.total == 0 {
		return
	}
	say(cmd, "%d refused in this run:", s.total)
	rest, unanswered := s.total, false
	for _, line := range s.lines {
		hint := allowHint(line.Record)
		if line.denied {
			hint = "; you have denied it since"
		} else if record.Unanswered(line.Record) {
			unanswered = true
		}
		say(cmd, "  %dx %s: %s%s", line.count, refusedSubject(line.Record), cause(line.Record), hint)
		rest -= line.count
	}
	if rest > 0 {
		say(cmd, "  and %d more; see 'launcher log %s --verdict deny'", rest, s.lines[0].SandboxID)
	}
	if unanswered {
		say(cmd, "the prompts went with the sandbox; next time add what is in brackets, or answer in 'launcher watch' while it runs")
	}
}

// allowHint gives the flag or the setting that would have let r through, if one would.
func allowHint(r api.Record) string {
	host, err := allowlist.ParseHost(r.Host)
	reason, target := allowlist.Reason(r.Reason), allowlist.Target{Host: host, Port: r.Port}
	switch subject := record.SubjectOf(r); {
	case err != nil:
		return ""
	case reason == allowlist.ReasonNoRequestRule, record.Unanswered(r) && subject.Method != "":
		return " (an entry under sandbox.network.requests)"
	case reason == allowlist.ReasonOutsideGit:
		return " (an entry under sandbox.network.git or requests)"
	case reason == allowlist.ReasonNotListed, record.Unanswered(r):
		return " (--allow " + allowlist.RuleFor(target).String() + ")"
	}
	return ""
}
