package sandbox

import (
	"sallyport/internal/agentproto"
	"sallyport/internal/config"
	"sallyport/internal/control"
	"sallyport/internal/runtime"
	"sallyport/internal/spec"
)

// planFor returns what a runtime is told about a sandbox.
func planFor(id, instance, agentToken string, s spec.Spec, wiring control.Wiring) runtime.Plan {
	c := s.Config
	return runtime.Plan{
		ID: id, Instance: instance, NamePrefix: c.ContainerPrefix,
		Image: c.Image, Mounts: c.MountsWithHide(), Environment: c.Environment, Resources: c.Resources, Seccomp: c.Seccomp,
		AgentArgs: agentproto.Args(agentToken), ConfigPath: s.ConfigPath, GVisor: c.Isolation == config.IsolationGVisor, Docker: c.Docker,
		SecretFiles: secretFiles(c.Secrets), Pod: c.Kubernetes,
		Uplink: c.Network.Uplink, ProxyImage: c.Network.ProxyImage, SidecarArgs: wiring.Args(), Forward: wiring.Forward,
	}
}
