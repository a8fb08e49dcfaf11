package sandbox

import (
	"strings"

	"sallyport/internal/config"
)

// processPrefix starts the instances of the process runtime. No random name has its hyphen.
const processPrefix = "process-"

// RuntimeOf returns the name of the runtime that an instance belongs to. The answer
// needs no runtime to be reachable, and holds before and after the instance's life.
func RuntimeOf(instance string) string {
	if strings.HasPrefix(instance, processPrefix) {
		return config.RuntimeProcess
	}
	return config.RuntimeDocker
}

func newInstance(c config.Sandbox) string {
	if c.Runtime == config.RuntimeProcess {
		return processPrefix + randomName(20)
	}
	return randomName(20)
}

func (d *document) isProcess() bool { return d.Spec.Config.Runtime == config.RuntimeProcess }

// onOurEngine reports whether the fleet's runtime would have the sandbox if it existed.
func (b *box) onOurEngine() bool { return b.doc.isProcess() || b.doc.Engine == b.fleet.Engine }

// checkUser refuses a user where there is only one.
func (s Spec) checkUser() error {
	if s.User != "" && s.Config.Runtime == config.RuntimeProcess {
		return errorf(ErrInvalid, "the process runtime has only one user; leave --user out, or use --runtime docker")
	}
	return nil
}
