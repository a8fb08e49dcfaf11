package cli

import (
	"errors"
	"fmt"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"sallyport/internal/daemon"
	"sallyport/internal/doctor"
	"sallyport/internal/home"
	"sallyport/internal/text"
)

func newDoctorCommand() *cobra.Command {
	var file string
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Check this machine, and prove that a sandbox is contained on it",
		Long: "Check the home, the config file, the ports and the engine. Then start a sandbox on a closed\n" +
			"network with a mock server, and try every way out. It pulls no image and contacts no real host.",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			var o doctor.Options
			var errs [3]error
			o.Home, errs[0] = home.Find()
			o.ConfigPath, _, errs[1] = configPath(cmd, file)
			o.BinDir, errs[2] = daemon.BinDir()
			if err := errors.Join(errs[:]...); err != nil {
				return err
			}
			ctx, stop := signal.NotifyContext(cmd.Context(), syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP)
			defer stop()
			if !doctor.Run(ctx, o, func(f doctor.Finding) { printFinding(cmd, f, asJSON) }) {
				return errors.New("a check failed")
			}
			return nil
		},
	}
	cmd.Flags().StringVarP(&file, "config", "c", "", "check this `FILE` instead of config.yaml in the home")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print an object a line")
	return cmd
}

func printFinding(cmd *cobra.Command, f doctor.Finding, asJSON bool) {
	if asJSON {
		_ = printJSON(cmd.OutOrStdout(), f)
		return
	}
	detail := strings.ReplaceAll(text.Lines(f.Detail), "\n", "\n         ")
	_, _ = fmt.Fprintf(cmd.OutOrStdout(), "%-8s %s: %s\n", f.Status, f.Check, detail)
}
