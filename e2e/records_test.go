package e2e

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"sallyport/e2e/lab"
)

// logRecord holds the public fields of a line of `launcher log --json`.
type logRecord struct {
	Host, Verdict, Reason, Error string
	Port                         int
	BytesUp                      int64 `json:"bytes_up"`
	BytesDown                    int64 `json:"bytes_down"`
}

func parseLogRecords(t *testing.T, lines string) (records []logRecord) {
	t.Helper()
	for line := range strings.Lines(lines) {
		var r logRecord
		lab.Check(t, json.Unmarshal([]byte(line), &r))
		records = append(records, r)
	}
	return records
}

// logged returns the sandbox's records that pass the given flags of `launcher log`.
func logged(t *testing.T, s lab.Sandbox, flags ...string) []logRecord {
	t.Helper()
	return parseLogRecords(t, s.Home.Run(t, append([]string{"log", s.ID, "--json"}, flags...)...).OK().Stdout)
}

// awaitLogged waits until the sandbox has a record that matches.
func awaitLogged(t *testing.T, s lab.Sandbox, what string, matches func(logRecord) bool) {
	t.Helper()
	lab.Eventually(t, "a record of "+what, func() bool { return slices.ContainsFunc(logged(t, s), matches) })
}
