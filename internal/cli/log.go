package cli

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"sallyport/internal/daemon"
	"sallyport/internal/record"
	"sallyport/internal/server"
	"sallyport/internal/text"
)

type logOptions struct {
	follow, asJSON, open bool
	host, verdict, kind  string
	suggesting           bool
	file                 string
	since                time.Duration
	tail                 int
}

func newLogCommand() *cobra.Command {
	var o logOptions
	cmd := &cobra.Command{
		Use:               "log [ID]",
		Aliases:           []string{"logs"},
		Short:             "Show connections, requests, refusals, answers and changes of policy",
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: completeSandbox,
		RunE:              withDaemon(o.run),
	}
	f := cmd.Flags()
	f.BoolVarP(&o.follow, "follow", "f", false, "keep printing new records")
	f.BoolVar(&o.asJSON, "json", false, "print a JSON object a line")
	f.BoolVar(&o.open, "open", false, "show the connections that are open now, which have no record yet")
	f.StringVar(&o.host, "host", "", "only hosts that contain `TEXT`")
	f.StringVar(&o.verdict, "verdict", "", "only traffic with this `VERDICT`: allow or deny")
	f.StringVar(&o.kind, "kind", "", "only these `KINDS`, with commas: connection, request, lookup, packets, prompt, answer, policy, gap")
	f.DurationVar(&o.since, "since", 0, "only the last `DURATION`, such as 10m")
	f.IntVarP(&o.tail, "tail", "n", -1, "only the last `N` records")
	f.Lookup("tail").DefValue = "all"
	f.BoolVar(&o.suggesting, "suggest", false, "print a config file that would allow the traffic in these records")
	f.StringVarP(&o.file, "config", "c", "", "with --suggest, build on this `FILE` instead of the sandbox's or the home's")
	cmd.MarkFlagsMutuallyExclusive("open", "follow", "suggest")
	cmd.MarkFlagsMutuallyExclusive("json", "suggest")
	return cmd
}

func (o *logOptions) run(cmd *cobra.Command, c *daemon.Client, args []string) error {
	if cmd.Flags().Changed("config") && !o.suggesting {
		return exitWith(exitUsage, errors.New("-c goes only with --suggest"))
	}
	query := url.Values{"sandbox": args, "host": {o.host}, "verdict": {o.verdict}, "kind": {o.kind}}
	if o.verdict != "" && o.kind == "" {
		query.Set("kind", "connection,request,lookup,packets")
	}
	if o.since > 0 {
		query.Set("since", time.Now().Add(-o.since).Format(time.RFC3339Nano))
	}
	show := func(r record.Record) error { return o.print(cmd.OutOrStdout(), r) }
	if o.open {
		return o.printOpen(cmd, c, args)
	}
	after, err := o.start(cmd, c, maps.Clone(query))
	if err != nil {
		return err
	} else if o.suggesting {
		return o.suggest(cmd, c, query, after)
	}
	for {
		after, err = eachRecord(cmd.Context(), c, query, after, show)
		if o.follow && errors.Is(err, daemon.ErrAway) {
			err = c.Revive(cmd.Context())
		}
		if err != nil || !o.follow {
			return err
		}
		query.Set("wait", "30")
	}
}

// start returns the id after which the last --tail records begin.
func (o *logOptions) start(cmd *cobra.Command, c *daemon.Client, query url.Values) (int64, error) {
	for left := o.tail + 1; left > 0; {
		limit := min(left, server.MaxRecords)
		query.Set("limit", strconv.Itoa(limit))
		var page server.RecordList
		if err := c.Get(cmd.Context(), "/v1/log?"+query.Encode(), &page); err != nil || len(page.Records) < limit {
			return 0, err
		}
		oldest := page.Records[limit-1].ID
		if left -= limit; left == 0 {
			return oldest, nil
		}
		query.Set("before", strconv.FormatInt(oldest, 10))
	}
	return 0, nil
}

func (o *logOptions) printOpen(cmd *cobra.Command, c *daemon.Client, ids []string) error {
	ids, err := namedOrAll(cmd, c, ids)
	if err != nil {
		return err
	}
	for _, id := range ids {
		var open server.Connections
		if err := c.Get(cmd.Context(), sandboxPath(id, "connections"), &open); err != nil {
			return err
		}
		slices.SortFunc(open.Connections, func(a, b record.Record) int { return a.Time.Compare(b.Time) })
		for _, r := range open.Connections {
			if !strings.Contains(r.Host, strings.ToLower(o.host)) {
				continue
			}
			if err := o.print(cmd.OutOrStdout(), r); err != nil {
				return err
			}
		}
	}
	return nil
}

func (o *logOptions) print(w io.Writer, r record.Record) error {
	if o.asJSON {
		return printJSON(w, r)
	}
	_, err := fmt.Fprintln(w, text.Plain(describeRecord(r)))
	return err
}

func describeRecord(r record.Record) string {
	verdict := r.Verdict
	if !r.Kind.IsTraffic() {
		verdict = string(r.Kind)
	}
	words := []string{r.Time.Local().Format("Jan _2 15:04:05"), fmt.Sprintf("%-8s", r.SandboxID), fmt.Sprintf("%-6s", verdict)}
	add := func(when bool, format string, args ...any) {
		if when {
			words = append(words, fmt.Sprintf(format, args...))
		}
	}
	add(destination(r) != "", "%s", destination(r))
	add(r.Kind == record.Lookup, "DNS %s", r.Protocol)
	add(r.Kind == record.Connection && r.Protocol != "", "%s", r.Protocol)
	add(r.Method != "", "%s %s", r.Method, r.Path)
	add(r.Status != 0, "%d", r.Status)
	add(r.Kind == record.Answer, "%s", r.Verdict)
	add(r.Rule == "", "[%s]", r.Reason)
	add(r.Rule != "", "[%s %s]", r.Reason, r.Rule)
	add(r.Count > 0, "x%d", r.Count)
	add(r.BytesUp+r.BytesDown > 0, "%s up, %s down", byteSize(r.BytesUp), byteSize(r.BytesDown))
	add(r.DurationMS >= 1000, "%s", brief(time.Duration(r.DurationMS)*time.Millisecond))
	add(r.Open, "open")
	add(r.By != "", "by %s", r.By)
	add(r.Detail != "", "(%s)", r.Detail)
	return strings.Join(words, "  ")
}
