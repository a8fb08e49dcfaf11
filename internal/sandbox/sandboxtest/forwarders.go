package sandboxtest

import (
	"sallyport/internal/config"
	"sallyport/internal/runtime"
)

// planWithConfig serves the tests that read Plan().Config. Use Plan().Mounts and Plan().Uplink.
type planWithConfig struct {
	runtime.Plan
	Config config.Sandbox
}

func withConfig(p runtime.Plan) planWithConfig {
	return planWithConfig{p, config.Sandbox{Mounts: p.Mounts, Network: config.Network{Uplink: p.Uplink}}}
}
