package blocked

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"sallyport/internal/agentproto"
	"sallyport/internal/record"
	"sallyport/internal/sandbox"
	"sallyport/internal/store"
	"sallyport/internal/text"
	"sallyport/internal/wait"
)

// tellPace bounds what a sandbox that is refused all the time costs.
const tellPace = 250 * time.Millisecond

// TellAgent keeps agentproto.RefusalsFile up to date in a coding agent's sandbox, until ctx
// ends. Over TLS a refusal is only an alert, which tells a model nothing.
func TellAgent(ctx context.Context, log *store.Log, s *sandbox.Sandbox) {
	if s.Stored().Spec.Agent == "" {
		return
	}
	filter := store.Filter{SandboxID: s.ID(), After: s.Stored().LogStart, Verdict: record.Deny, Limit: 10 * maxListed}
	for unseen := filter; ; {
		fresh, _, err := log.AwaitRecords(ctx, unseen)
		if ctx.Err() != nil {
			return
		}
		pause := time.Second
		if err == nil && slices.ContainsFunc(fresh, record.Record.Refused) {
			err = tell(ctx, log, s, filter)
		}
		if err == nil { // else the agent may not be ready yet
			unseen.After, pause = fresh[0].ID, tellPace
		}
		if !wait.Sleep(ctx, pause) {
			return
		}
	}
}

func tell(ctx context.Context, log *store.Log, s *sandbox.Sandbox, filter store.Filter) error {
	records, err := log.Records(filter)
	if err != nil {
		return err
	}
	file := agentproto.SeedFile{Path: agentproto.RefusalsFile, Data: []byte(history(records))}
	_, err = s.Agent().Seed(ctx, agentproto.Seed{Files: []agentproto.SeedFile{file}})
	return err
}

// history has a line for each refusal among records, which start with the latest. It leaves out repeats.
func history(records []record.Record) string {
	var out strings.Builder
	out.WriteString("What this sandbox was refused, the latest first. The user may have allowed it since.\n")
	var seen []string
	for _, r := range records {
		what := "some traffic"
		if r.Host != "" {
			what = strings.TrimSuffix(record.SubjectOf(r).String(), ":0")
		}
		line := text.Plain(fmt.Sprintf("%s: %s (%s)", what, text.Clip(cmp.Or(r.Detail, r.Reason), 300), r.Reason))
		if r.Refused() && len(seen) < maxListed && !slices.Contains(seen, line) {
			seen = append(seen, line)
			fmt.Fprintf(&out, "%s %s\n", r.Time.UTC().Format(time.RFC3339), line)
		}
	}
	return out.String()
}
