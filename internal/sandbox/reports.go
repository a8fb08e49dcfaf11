package sandbox

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"sallyport/api"
	"sallyport/internal/allowlist"
	"sallyport/internal/approval"
	"sallyport/internal/control"
	"sallyport/internal/record"
	"sallyport/internal/store"
	"sallyport/internal/text"
)

// A sidecar parses what its sandbox sends, so this file checks all that it reports.
const (
	// maxCount is more than a sidecar has to report at once, and too little to overflow a sum.
	maxCount = 1 << 40
	// maxPast is longer than any connection lasts.
	maxPast = 10 * 365 * 24 * time.Hour
	// maxHold is longer than any approval_timeout.
	maxHold = 24 * time.Hour
	// maxSkew is more than a sidecar's times are ahead, once it has corrected them.
	maxSkew = time.Minute
	// maxRequest is longer than a prompt's method and path.
	maxRequest = 300
)

// receive takes one report. It may be called before c.Sidecar is set.
func (c *session) receive(from *control.Sidecar, report control.Report) {
	s := c.sandbox
	if !withinBounds(report) || report.Batch != nil && c.storing.Swap(true) {
		slog.Warn("a sidecar broke the protocol", "sandbox", s.ID())
		from.Close()
		return
	}
	if report.Values != nil {
		c.recalled.Store(&report.Values)
	}
	if report.Reviews {
		c.reviews.Store(true)
	}
	if report.Renew != 0 {
		c.answerRenewal(report.Renew)
	}
	if report.Uploads != nil {
		c.uploads.report(report.Uploads)
	}
	if report.Batch != nil {
		c.store(from, report.Batch)
	}
	if report.Prompts == nil && report.Open == nil && !report.LinkLost {
		return
	}
	var asked []record.Record
	s.update(func() {
		if s.session != c {
			return
		}
		if report.Prompts != nil {
			prompts := s.checkPrompts(*report.Prompts)
			s.addClaimsLocked(prompts)
			asked, s.status.Prompts = s.recordsOfNew(prompts, s.status.Prompts), prompts
		}
		if report.Open != nil {
			s.status.Open = s.checkRecords(*report.Open)
		}
		s.linkLost = s.linkLost || report.LinkLost
	})
	if report.Prompts != nil && !c.announced.Swap(true) {
		asked = s.withoutLogged(asked)
	}
	if len(asked) > 0 {
		s.fleet.Log.Append(store.Entry{SandboxID: s.ID(), Records: asked}, func(error) {})
	}
	if report.LinkLost {
		// Usually the sandbox has stopped, and its last records are still to be
		// collected. If it has not, the supervisor replaces the sidecar.
		c.closing.Do(func() { time.AfterFunc(finishTimeout, from.Close) })
	}
}

func withinBounds(r control.Report) bool {
	return (r.Prompts == nil || len(*r.Prompts) <= approval.MaxPrompts) && (r.Open == nil || len(*r.Open) <= control.MaxOpen) &&
		(r.Batch == nil || max(len(r.Batch.Records), len(r.Batch.Names), len(r.Batch.Usage), len(r.Batch.Notes), len(r.Batch.Ended)) <= control.MaxBatch)
}

// store confirms a batch even if the log cannot be written. Its records are then counted
// as lost, and the sandbox carries on under its policy.
func (c *session) store(from *control.Sidecar, batch *control.Batch) {
	s := c.sandbox
	for i, u := range batch.Usage {
		batch.Usage[i] = record.Usage{Host: text.Clip(u.Host, 256), Up: plausibleCount(u.Up), Down: plausibleCount(u.Down), Time: plausibleTime(u.Time, 0)}
		batch.Usage[i].Names = plausibleCount(u.Names)
	}
	if slices.ContainsFunc(batch.Usage, func(u record.Usage) bool { return u.Up+u.Down > 0 }) { // refusals and lookups do not count as use: a browser causes them all day
		s.Touch()
	}
	// The zone of an IPv6 address can have any length.
	batch.Names = slices.DeleteFunc(batch.Names, func(b allowlist.Binding) bool { return !b.Addr.Is4() })
	checked := store.Batch{
		Entry:   store.Entry{SandboxID: s.ID(), Instance: s.instance, Records: s.checkRecords(batch.Records), Names: batch.Names, Usage: batch.Usage},
		Sidecar: text.Clip(batch.Sidecar, 64), Number: batch.Number, Ended: batch.Ended,
	}
	for _, r := range batch.Notes {
		if r.Kind.IsTraffic() && r.Verdict == record.Allow {
			note := s.checkRecord(r)
			note.ID, note.Open = r.ID, true
			checked.Notes = append(checked.Notes, note)
		}
	}
	if !batch.Until.IsZero() {
		checked.Until = plausibleTime(batch.Until, 0)
	}
	c.numbered.Store(batch.Sidecar != "")
	s.fleet.Log.AppendBatch(checked, func(error) {
		c.storing.Store(false)
		go from.Stored()
	})
}

// checkRecords keeps a sidecar to reporting its own sandbox's traffic.
func (s *Sandbox) checkRecords(records []record.Record) []record.Record {
	records = slices.DeleteFunc(records, func(r record.Record) bool {
		return !r.Kind.IsTraffic() && r.Kind != record.Gap || r.Verdict != record.Allow && r.Verdict != record.Deny
	})
	for i, r := range records {
		records[i] = s.checkRecord(r)
	}
	return records
}

func (s *Sandbox) checkRecord(r record.Record) record.Record {
	r.ID, r.SandboxID, r.By, r.ExitCode = 0, s.ID(), "", nil
	r.Time, r.Count, r.DurationMS = plausibleTime(r.Time, 0), plausibleCount(r.Count), plausibleCount(r.DurationMS)
	if r.Kind != record.Gap {
		r.DurationMS = min(r.DurationMS, (time.Since(r.Time) + maxSkew).Milliseconds())
		return record.Bounded(r)
	}
	// The other reasons are the launcher's to give, and trimming spares one of them.
	gap := record.BacklogFull.Between(r.Time, time.Now())
	gap.SandboxID, gap.Count = r.SandboxID, r.Count
	if r.DurationMS > 0 { // the sidecar of the first release gives no end
		gap.DurationMS = min(gap.DurationMS, r.DurationMS)
	}
	return gap
}

// checkPrompts drops malformed prompts, and gives the others ids of the launcher's.
func (s *Sandbox) checkPrompts(prompts []approval.Prompt) []approval.Prompt {
	prompts = slices.DeleteFunc(prompts, isMalformed)
	for i, p := range prompts {
		// The id is bound to what the person reads, so a sidecar can neither change
		// the question under an answer nor pose as another sandbox.
		if p.Host.IsZero() {
			p.Subject = approval.About(allowlist.Target{Addr: p.Address.WithZone(""), Port: p.Port})
		}
		question := fmt.Appendln(nil, s.instance, p.Subject, p.ID)
		if p.IsReview() {
			review, _ := json.Marshal([]any{p.Review, p.Details}) // they came as JSON
			question = append(question, review...)
		}
		sum := sha256.Sum256(question)
		p.Origin.Request = text.Clip(p.Origin.Request, maxRequest)
		p.ID, p.Protocol, p.Created = hex.EncodeToString(sum[:6]), text.Clip(p.Protocol, 8), plausibleTime(p.Created, 0)
		if !p.Deadline.IsZero() {
			p.Deadline = plausibleTime(p.Deadline, maxHold)
		}
		prompts[i] = p
	}
	return prompts
}

func isMalformed(p approval.Prompt) bool {
	if !p.IsReview() {
		return p.Host.Parent().IsZero() || p.Port == 0 || !p.ValidAction() || p.Details != api.Review{}
	}
	return p.Host.IsZero() != p.Address.IsValid() || !p.AboutHost() || approval.CheckDetails(p.Review.Kind, p.Details) != nil
}

// recordsOfNew returns a record for each of prompts that is not among the known ones.
func (s *Sandbox) recordsOfNew(prompts, known []approval.Prompt) (records []record.Record) {
	for _, p := range prompts {
		if !slices.ContainsFunc(known, func(old approval.Prompt) bool { return old.ID == p.ID }) && s.promptLog.Allow() {
			records = append(records, record.Record{
				Time: p.Created, Kind: record.Prompt, Host: p.Target().Name(), Port: p.Port, Protocol: cmp.Or(string(p.Review.Kind), p.Protocol),
				Method: p.Method, Path: p.Path, Verdict: record.Deny, Reason: "asked", Rule: p.Summary(), Detail: "prompt " + p.ID,
			})
		}
	}
	return records
}

func plausibleCount(n int64) int64 { return min(max(n, 0), maxCount) }

// plausibleTime returns t, or else the present if t is more than ahead after it or
// absurdly old. A record from the future would never be trimmed, and a time that
// cannot be encoded would fail every reply that holds it.
func plausibleTime(t time.Time, ahead time.Duration) time.Time {
	if now := time.Now(); t.After(now.Add(ahead)) || t.Before(now.Add(-maxPast)) {
		t = now
	}
	return t.UTC()
}
