package cli

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"sallyport/api"
)

func logTime(t time.Time) string { return t.Local().Format("Jan _2 15:04:05") }

func describeRecord(r api.Record) string {
	verdict := r.Verdict
	if !r.Kind.IsTraffic() {
		verdict = string(r.Kind)
	}
	words := []string{logTime(r.Time), fmt.Sprintf("%-8s", r.SandboxID), fmt.Sprintf("%-6s", verdict)}
	add := func(when bool, format string, args ...any) {
		if when {
			words = append(words, fmt.Sprintf(format, args...))
		}
	}
	add(destination(r) != "", "%s", destination(r))
	add(r.Kind == api.RecordLookup, "DNS %s", r.Protocol)
	add(r.Kind == api.RecordConnection && r.Protocol != "", "%s", r.Protocol)
	add(r.Method != "", "%s %s", r.Method, r.Path)
	add(r.Kind == api.RecordMount && r.Path != "", "%s", r.Path)
	add(r.Status != 0, "%d", r.Status)
	add(r.Kind == api.RecordAnswer, "%s", r.Verdict)
	add(r.Rule == "", "[%s]", r.Reason)
	add(r.Rule != "", "[%s %s]", r.Reason, r.Rule)
	add(r.Count > 0, "x%d", r.Count)
	add(r.BytesUp+r.BytesDown > 0, "%s up, %s down", byteSize(r.BytesUp), byteSize(r.BytesDown))
	add(r.Kind == api.RecordGap && r.DurationMS > 0, "until %s", logTime(r.End()))
	add(r.Kind != api.RecordGap && r.DurationMS >= 1000, "%s", shortDuration(time.Duration(r.DurationMS)*time.Millisecond))
	add(r.Open, "open")
	add(r.Flagged, "FLAGGED")
	add(r.By != "", "by %s", r.By)
	add(r.Detail != "", "(%s)", r.Detail)
	return strings.Join(words, "  ")
}

// describeGaps says in one line where the log is incomplete, and why. There is at least one gap.
func describeGaps(gaps []api.Record) string {
	const maxCauses = 3
	start, end := gaps[0].Time, gaps[0].End()
	var causes []string
	for _, gap := range gaps {
		if gap.Time.Before(start) {
			start = gap.Time
		}
		if gap.End().After(end) {
			end = gap.End()
		}
		if len(causes) < maxCauses && !slices.Contains(causes, gap.Detail) {
			causes = append(causes, gap.Detail)
		}
	}
	return fmt.Sprintf("the log is incomplete between %s and %s: %s", logTime(start), logTime(end), strings.Join(causes, "; "))
}
