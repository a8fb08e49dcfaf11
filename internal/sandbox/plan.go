package sandbox

import (
	"sallyport/internal/agentproto"
	"sallyport/internal/control"
	"sallyport/internal/runtime"
	"sallyport/internal/spec"
)

// planFor returns what a runtime is told about a sandbox.
func planFor(id, instance, agentToken string, s spec.Spec, wiring control.Wiring) runtime.Plan {
	return runtime.Plan{
		ID: id, Instance: instance, Config: s.Config, ConfigPath: s.ConfigPath,
		AgentArgs: agentproto.Args(agentToken), SidecarArgs: wiring.Args(), Forward: wiring.Forward,
	}
}
