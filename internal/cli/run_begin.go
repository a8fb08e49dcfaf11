package cli

import (
	"fmt"
	"os"
	"reflect"

	"github.com/spf13/cobra"

	"sallyport/internal/config"
)

// begin does what comes before a sandbox for cfg is asked for. It opens the run's files
// first, so that a bad path is reported before the command runs. The caller must close the run.
func (o *runOptions) begin(cmd *cobra.Command, cfg *config.Config) (_ *foreground, err error) {
	run := &foreground{cmd: cmd, failOnDeny: o.failOnDeny}
	defer func() {
		if err != nil {
			run.close()
		}
	}()
	warnOfMountedKeys(cmd, cfg.Sandbox.Mounts)
	if o.flags.Learn {
		learned, err := o.newLearnFile(cmd, cfg)
		if err != nil {
			return nil, fmt.Errorf("--learn: %w", err)
		}
		run.learned = learned
		say(cmd, "warning: while it learns, the sandbox can send what it sees to any public name; run only what you trust")
	}
	if run.client, err = newClient(); err != nil {
		return nil, err
	}
	about, err := run.client.EnsureRuntime(cmd.Context(), cfg)
	if err != nil {
		return nil, err
	}
	run.page = about.URL
	if o.logFile != "" {
		if run.log, err = os.OpenFile(o.logFile, os.O_CREATE|os.O_WRONLY|os.O_TRUNC, 0o600); err != nil {
			return nil, fmt.Errorf("--log: %w", err)
		}
	}
	others := cfg.Launcher // the choice of a cluster has been passed on
	others.Kubernetes.Kubeconfig, others.Kubernetes.Context, others.Kubernetes.Namespace = "", "", ""
	if !reflect.DeepEqual(others, config.Default().Launcher) && cfg.Path != about.ConfigPath {
		say(cmd, "the daemon's settings in %s have no effect, since it reads %s. To use them: launcher serve -c %s", cfg.Path, about.ConfigPath, cfg.Path)
	}
	return run, nil
}

func (f *foreground) close() {
	if f.learned != nil {
		f.learned.close()
	}
	if f.log != nil {
		_ = f.log.Close() // every write has been checked
	}
}

// announce tells the user of the run's sandbox, once it has one.
func (f *foreground) announce() {
	announceSandbox(f.cmd, f.sandbox, f.page)
	for _, p := range f.sandbox.Ports {
		say(f.cmd, "127.0.0.1:%d leads to the sandbox's port %d", p.Host, p.Sandbox)
	}
	if f.sandbox.AIO {
		say(f.cmd, "for its API, run 'launcher url %s'; for its pages, add --page", f.sandbox.ID)
	}
}
