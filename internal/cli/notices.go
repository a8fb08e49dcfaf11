package cli

import (
	"cmp"
	"net"
	"strconv"
	"sync"

	"github.com/spf13/cobra"

	"sallyport/api"
	"sallyport/internal/allowlist"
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
			n.once(body.ID, "holding %s; answer at %s or, in another terminal: launcher approve %s", body.Subject, n.page, body.ID)
		}
	case api.Record:
		if body.Refused() {
			n.once(destination(body)+body.Reason, "refused %s: %s", destination(body), cause(body))
		} else if failedUpstream(body) {
			n.once(destination(body)+body.Error, "%s is allowed, but failed: %s", destination(body), body.Detail)
		}
	}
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

func cause(r api.Record) string { return cmp.Or(r.Detail, r.Reason) }

// refusals counts what was refused during a run, in bounded space.
type refusals struct {
	lines []refusal
	total int64
}

type refusal struct {
	api.Record
	count int64
}

func (s *refusals) add(r api.Record) {
	if !r.Refused() {
		return
	}
	count := max(r.Count, 1)
	s.total += count
	for i, line := range s.lines {
		if line.Host == r.Host && line.Port == r.Port && line.Reason == r.Reason {
			s.lines[i].count += count
			return
		}
	}
	if len(s.lines) < maxSummaryLines {
		s.lines = append(s.lines, refusal{r, count})
	}
}

func (s *refusals) print(cmd *cobra.Command) {
	if s.total == 0 {
		return
	}
	say(cmd, "%d refused in this run:", s.total)
	rest := s.total
	for _, line := range s.lines {
		say(cmd, "  %dx %s: %s%s", line.count, destination(line.Record), cause(line.Record), allowHint(line.Record))
		rest -= line.count
	}
	if rest > 0 {
		say(cmd, "  and %d more; see 'launcher log %s --verdict deny'", rest, s.lines[0].SandboxID)
	}
}

// allowHint gives the flag that would have let r through, if one would.
func allowHint(r api.Record) string {
	host, err := allowlist.ParseHost(r.Host)
	if err != nil || r.Reason != "not_listed" && r.Reason != "awaiting_approval" && r.Reason != "approval_timeout" {
		return ""
	}
	return " (--allow " + allowlist.RuleFor(allowlist.Target{Host: host, Port: r.Port}).String() + ")"
}
