package cli

import (
	"cmp"
	"net"
	"strconv"
	"sync"

	"github.com/spf13/cobra"

	"sallyport/internal/allowlist"
	"sallyport/internal/record"
	"sallyport/internal/server"
)

const (
	maxNotices      = 30
	maxSummaryLines = 15
)

// notices tells the person at a run what is held or refused, once each. It only
// tells: the sandbox writes to the same terminal and could fake any question.
type notices struct {
	cmd  *cobra.Command
	page string

	mu      sync.Mutex
	told    map[string]bool
	stopped bool
}

func (n *notices) show(e rawEvent) {
	switch e.Type {
	case server.EventPrompt:
		if p := as[server.Prompt](e); p.Waiting > 0 {
			n.once(p.ID, "holding %s; answer at %s or, in another terminal: launcher approve %s", p.Subject, n.page, p.ID)
		}
	case server.EventRecord:
		switch r := as[record.Record](e); {
		case r.Refused():
			n.once(destination(r)+r.Reason, "refused %s: %s", destination(r), cause(r))
		case r.Status >= 500 && r.Error != "" || r.Error != "" && r.BytesDown == 0 && r.Error != "client_closed" && r.Error != "proxy_stopped":
			n.once(destination(r)+r.Error, "%s is allowed, but failed: %s", destination(r), r.Detail)
		}
	}
}

func (n *notices) once(key, format string, args ...any) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.stopped || n.told[key] {
		return
	}
	if n.told == nil {
		n.told = map[string]bool{}
	}
	n.told[key] = true
	say(n.cmd, format, args...)
	if n.stopped = len(n.told) == maxNotices; n.stopped {
		say(n.cmd, "no more notices for this run; see %s", n.page)
	}
}

func (n *notices) stop() {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.stopped = true
}

// destination names what a record is about.
func destination(r record.Record) string {
	switch {
	case r.Host == "":
		return map[record.Kind]string{record.Packets: "packets", record.Lookup: "lookups", record.Request: "requests", record.Connection: "connections"}[r.Kind]
	case r.Port == 0:
		return r.Host
	}
	return net.JoinHostPort(r.Host, strconv.Itoa(int(r.Port)))
}

func cause(r record.Record) string { return cmp.Or(r.Detail, r.Reason) }

// refusals sums up a run, in bounded space.
type refusals struct {
	lines []refusal
	total int64
}

type refusal struct {
	record.Record
	count int64
}

func (s *refusals) add(r record.Record) {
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
func allowHint(r record.Record) string {
	host, err := allowlist.ParseHost(r.Host)
	if err != nil || r.Reason != "not_listed" && r.Reason != "awaiting_approval" && r.Reason != "approval_timeout" {
		return ""
	}
	return " (--allow " + allowlist.RuleFor(allowlist.Target{Host: host, Port: r.Port}).String() + ")"
}
