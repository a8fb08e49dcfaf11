package cli

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"sallyport/internal/agentproto"
	"sallyport/internal/daemon"
	"sallyport/internal/record"
	"sallyport/internal/sandbox"
	"sallyport/internal/server"
)

// foreground is a run that owns its sandbox.
type foreground struct {
	cmd        *cobra.Command
	client     *daemon.Client
	sandbox    sandbox.Info
	page       string
	log        *os.File // nil unless records are to be written
	failOnDeny bool
	lesson     *lesson // nil unless it is learning
}

// attach stays with the main command until it ends, removes the sandbox and reports.
func (f *foreground) attach(events *eventStream, terminal bool) error {
	ctx, release := context.WithCancel(f.cmd.Context())
	defer release()
	notices := &notices{cmd: f.cmd, page: f.page}
	go f.own(ctx, events, notices)

	code, err := attach(ctx, f.client.Agent(f.sandbox), agentproto.MainCommand, terminal, reviver(f.client))
	notices.stop()
	if errors.Is(err, agentproto.ErrGone) {
		code, err = f.explainEnd()
	}
	if err = errors.Join(err, f.remove()); err != nil {
		return err
	}
	refused, err := f.report()
	switch {
	case err != nil && (f.log != nil || f.failOnDeny || f.lesson != nil):
		return fmt.Errorf("cannot get the sandbox's records: %w", err)
	case f.lesson != nil:
		if err := f.lesson.write(f.cmd, f.client.Home, f.sandbox.Instance); err != nil {
			return err
		} else if code != 0 {
			say(f.cmd, "the command failed, so it may need more hosts than it got to")
		}
	}
	if code == 0 && refused && f.failOnDeny {
		return exitWith(exitFailure, errors.New("failing because something was refused (--fail-on-deny)"))
	}
	return exitCode(code)
}

func exitCode(code int) error {
	if code == 0 {
		return nil
	}
	return exitWith(code, nil)
}

// reviver brings the daemon back for a command that has lost it.
func reviver(c *daemon.Client) func(context.Context, int, error) error {
	return func(ctx context.Context, _ int, _ error) error { return c.Revive(ctx) }
}

// own keeps a stream to the daemon open, across its restarts: the sandbox is
// removed when there is none, even if this process is killed.
func (f *foreground) own(ctx context.Context, events *eventStream, n *notices) {
	for {
		for e, err := events.next(); err == nil; e, err = events.next() {
			n.show(e)
		}
		_ = events.Close()
		for events = nil; events == nil; time.Sleep(100 * time.Millisecond) {
			if ctx.Err() != nil || f.client.Revive(ctx) != nil {
				return
			}
			body, err := f.client.Stream(ctx, http.MethodPost, daemon.Path("/local/sandboxes", f.sandbox.ID, f.sandbox.Instance, "own"), nil)
			if err == nil {
				events = newEventStream(body)
			} else if daemon.IsStatus(err, http.StatusNotFound) {
				return
			}
		}
	}
}

// explainEnd is for a sandbox that ended before its agent could give an exit code.
func (f *foreground) explainEnd() (int, error) {
	info, err := getSandbox(f.cmd, f.client, f.sandbox.ID)
	if err != nil || info.Instance != f.sandbox.Instance || info.ExitCode == nil {
		return 0, errors.New("the sandbox was removed while its command ran")
	}
	if info.OutOfMemory {
		say(f.cmd, "the sandbox ran out of memory; raise resources.memory")
	}
	return *info.ExitCode, nil
}

func (f *foreground) remove() error {
	path := sandboxPath(f.sandbox.ID) + "?instance=" + f.sandbox.Instance
	err := f.client.Call(f.cmd.Context(), http.MethodDelete, path, nil, nil)
	if errors.Is(err, daemon.ErrAway) || daemon.IsStatus(err, http.StatusServiceUnavailable) {
		if err = f.client.Revive(f.cmd.Context()); err == nil {
			err = f.client.Call(f.cmd.Context(), http.MethodDelete, path, nil, nil)
		}
	}
	if err != nil {
		return fmt.Errorf("cannot remove the sandbox %s: %w", f.sandbox.ID, err)
	}
	return nil
}

// report writes the records to the log file and the lesson, if there are any, and sums up the refusals.
func (f *foreground) report() (refused bool, err error) {
	query := url.Values{"sandbox": {f.sandbox.ID}}
	if f.log == nil && f.lesson == nil {
		query.Set("verdict", record.Deny)
	}
	var summary refusals
	_, err = eachRecord(f.cmd.Context(), f.client, query, f.sandbox.LogStart, func(r record.Record) error {
		if f.lesson != nil {
			f.lesson.Add(r)
		}
		if summary.add(r); f.log == nil {
			return nil
		}
		return printJSON(f.log, r)
	})
	summary.print(f.cmd)
	return summary.total > 0, err
}

// eachRecord visits the records that query selects, from the one after an id, and
// returns the id of the last.
func eachRecord(ctx context.Context, c *daemon.Client, query url.Values, after int64, visit func(record.Record) error) (int64, error) {
	query.Set("limit", strconv.Itoa(server.MaxRecords))
	for {
		query.Set("after", strconv.FormatInt(after, 10))
		var page server.RecordList
		if err := c.Get(ctx, "/v1/log?"+query.Encode(), &page); err != nil {
			return after, err
		}
		for _, r := range page.Records {
			if err := visit(r); err != nil {
				return after, err
			}
			after = r.ID
		}
		if len(page.Records) < server.MaxRecords {
			return after, nil
		}
	}
}
