package sandbox

import (
	"sallyport/internal/config"
	"sallyport/internal/errkind"
	"sallyport/internal/runtime"
)

func (f *Fleet) runtimeFor(s Spec) runtime.Runtime { return f.Runtimes[s.Config.RuntimeName()] }

func (d *document) isProcess() bool { return d.Spec.Config.Runtime == config.RuntimeProcess }

// onOurEngine reports whether the fleet's runtime would have the sandbox if it existed.
func (b *box) onOurEngine() bool {
	return b.runtime.Endpoint() == "" || b.doc.Engine == b.runtime.Endpoint()
}

func (f *Fleet) checkRuntime(s Spec) error {
	switch r := f.runtimeFor(s); {
	case r == nil:
		return errkind.Invalid.Errorf("the %s runtime needs Linux; use --runtime docker", s.Config.RuntimeName())
	case s.User != "" && !r.Capabilities().Users:
		return errkind.Invalid.Errorf("the %s runtime has only one user; leave --user out, or use --runtime docker", s.Config.RuntimeName())
	}
	return nil
}
