package cli

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"sallyport/api"
	"sallyport/client"
	"sallyport/internal/agentproto"
	"sallyport/internal/localclient"
)

// foreground is a run whose sandbox is removed when its command ends.
type foreground struct {
	cmd        *cobra.Command
	client     *localclient.Client
	sandbox    api.Sandbox
	page       string
	log        *os.File // nil without --log
	failOnDeny bool
	learned    *learnFile // nil without --learn
}

// attach stays with the main command until it ends, removes the sandbox and reports.
func (f *foreground) attach(stream *localclient.Stream, terminal bool) error {
	ctx, release := context.WithCancel(f.cmd.Context())
	defer release()
	notices := &notices{cmd: f.cmd, page: f.page}
	go f.client.KeepAlive(ctx, f.sandbox, stream, notices.show)

	code, err := attach(ctx, f.client.Agent(f.sandbox), agentproto.MainCommand, terminal, reconnector(f.client))
	notices.stop()
	if errors.Is(err, agentproto.ErrGone) {
		code, err = f.explainEnd()
	}
	if err = errors.Join(err, f.client.Discard(ctx, f.sandbox)); err != nil {
		return err
	}
	refused, err := f.report()
	switch {
	case err != nil && (f.log != nil || f.failOnDeny || f.learned != nil):
		return fmt.Errorf("cannot get the sandbox's records: %w", err)
	case f.learned != nil:
		if err := f.learned.write(f.cmd, f.client.Home, f.sandbox.Instance); err != nil {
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

// reconnector returns the function by which attach gets back a daemon that it has lost.
func reconnector(c *localclient.Client) func(context.Context, int, error) error {
	return func(ctx context.Context, _ int, _ error) error { return c.Reconnect(ctx) }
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

// report writes the records to the files of --log and --learn, if there are any, and sums up the refusals.
func (f *foreground) report() (refused bool, err error) {
	query := client.LogQuery{SandboxID: f.sandbox.ID, After: f.sandbox.LogStart}
	if f.log == nil && f.learned == nil {
		query.Verdict = api.VerdictDeny
	}
	var summary refusals
	_, err = f.client.EachRecord(f.cmd.Context(), query, func(r api.Record) error {
		if f.learned != nil {
			f.learned.Add(r)
		}
		summary.add(r)
		if f.log == nil {
			return nil
		}
		return printJSON(f.log, r)
	})
	summary.print(f.cmd)
	return summary.total > 0, err
}
