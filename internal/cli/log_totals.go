package cli

import (
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"sallyport/api"
	"sallyport/client"
	"sallyport/internal/localclient"
)

// moment is a flag that takes a time, or how long ago it was.
type moment struct {
	time.Time
	text string
}

func (m *moment) String() string { return m.text }
func (m *moment) Type() string   { return "time" }

func (m *moment) Set(text string) (err error) {
	*m = moment{text: text}
	if ago, err := time.ParseDuration(text); err == nil {
		if ago > 0 {
			m.Time = time.Now().Add(-ago)
		}
		return nil
	}
	for _, layout := range []string{time.RFC3339, time.DateOnly, time.DateTime, "2006-01-02 15:04", "2006-01-02T15:04:05", "2006-01-02T15:04"} {
		if m.Time, err = time.ParseInLocation(layout, text, time.Local); err == nil {
			return nil
		}
	}
	return errors.New("write how long ago, like 10m or 72h, or a time, like 2030-01-31 or '2030-01-31 12:00'")
}

func (o *logOptions) printTotals(cmd *cobra.Command, c *localclient.Client, query client.LogQuery) error {
	query.Limit = api.MaxRecords
	totals, err := c.Totals(cmd.Context(), query, api.Measure(o.sort))
	if err != nil {
		return err
	}
	gaps, err := c.Gaps(cmd.Context(), query)
	if err != nil {
		return err
	}
	if len(gaps) > 0 {
		say(cmd, "%s", describeGaps(gaps))
	}
	if totals.HostCount > int64(len(totals.Hosts)) {
		say(cmd, "these are the first %d of %d hosts; find others with --host or --sort", len(totals.Hosts), totals.HostCount)
	}
	if o.asJSON {
		return printJSON(cmd.OutOrStdout(), totals)
	}
	rows := totals.Hosts
	if totals.Unnamed != (api.HostTotal{}) {
		totals.Unnamed.Host = "(a flood of names; see --host)"
		rows = append(rows, totals.Unnamed)
	}
	totals.Sum.Host = "(all)"
	return printList(cmd, false, append(rows, totals.Sum), "HOST\tSENT\tRECEIVED\tCONNECTIONS\tREFUSALS\tFLAGGED\tSTILL OPEN", describeTotal)
}

func describeTotal(t api.HostTotal) []string {
	if t.Host == "" {
		t.Host = "(no name)"
	}
	open := "0"
	if t.Open > 0 {
		open = fmt.Sprintf("%d (%s sent, %s received)", t.Open, byteSize(t.OpenBytesUp), byteSize(t.OpenBytesDown))
	}
	count := func(n int64) string { return strconv.FormatInt(n, 10) }
	return []string{t.Host, byteSize(t.BytesUp), byteSize(t.BytesDown), count(t.Connections), count(t.Refusals), count(t.Flagged), open}
}
