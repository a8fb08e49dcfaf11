package doctor

import (
	"context"
	"os"

	"sallyport/internal/config"
	"sallyport/internal/daemon"
	"sallyport/internal/runtime/process"
)

// checkProcess tries the process runtime, and reports whether the config file chooses
// it. Only then is it a failure that it does not work.
func (e *exam) checkProcess(ctx context.Context) (chosen bool) {
	const check = "process runtime"
	c, err := config.Load(e.ConfigPath, os.LookupEnv)
	chosen = err == nil && c.Sandbox.Runtime == config.RuntimeProcess
	switch err := process.Check(ctx, daemon.ProcessOptions(e.Home, e.BinDir)); {
	case err == nil:
		e.say(check, OK, "a trial sandbox started, so --runtime process works here")
	case chosen:
		e.say(check, Failed, "%v", err)
	default:
		e.say(check, Skipped, "%v", err)
	}
	return chosen
}
