package config

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
)

// The values of Sandbox.Runtime.
const (
	RuntimeDocker  = "docker"
	RuntimeProcess = "process"
)

// parseRuntime leaves the default empty, as it is in every spec from before there was a choice.
func parseRuntime(s string) (string, error) {
	name, err := oneOf(RuntimeDocker, RuntimeProcess)(cmp.Or(s, RuntimeDocker))
	if name == RuntimeDocker {
		name = ""
	}
	return name, err
}

// RuntimeName is Runtime with its default filled in.
func (s Sandbox) RuntimeName() string { return cmp.Or(s.Runtime, RuntimeDocker) }

// CheckProcess refuses the settings that the process runtime could not honour.
func (s Sandbox) CheckProcess() error {
	usual := Default().Sandbox
	refuse := func(key string, set bool, why string) error {
		return under(key, require(!set, hint("the process runtime "+why+"; remove this setting, or use the docker runtime")))
	}
	return cmp.Or(
		refuse("profile", s.Profile == ProfileAIO, "cannot run the AIO image"),
		refuse("mounts", slices.ContainsFunc(s.Mounts, func(m Mount) bool { return m.Volume != "" }), "has no named volumes, only host paths"),
		refuse("resources.memory", s.Resources.Memory != usual.Resources.Memory, "cannot limit memory"),
		refuse("resources.cpus", s.Resources.CPUs != usual.Resources.CPUs, "cannot limit CPU use"),
		refuse("seccomp", s.Seccomp != usual.Seccomp, "has one fixed filter"),
		refuse("network.uplink", s.Network.Uplink != "", "connects from this machine's own network"),
		refuse("network.proxy_image", s.Network.ProxyImage != "", "runs the egress-proxy beside the launcher"),
	)
}

func (s Sandbox) checkRuntime() error {
	if s.Runtime == RuntimeProcess {
		return s.CheckProcess()
	}
	return under("runtime", require(s.RuntimeName() == RuntimeDocker, "use docker or process"))
}

// applyRuntime comes after the other flags, whose results it checks.
func (f Flags) applyRuntime(s *Sandbox) (err error) {
	if f.Runtime != "" {
		if s.Runtime, err = parseRuntime(f.Runtime); err != nil {
			return fmt.Errorf("--runtime: %w", err)
		}
	}
	if s.Runtime == RuntimeProcess && f.Image != "" {
		return errors.New("--image: the process runtime runs this machine's programs and no image; leave it out, or use --runtime docker")
	}
	return s.checkRuntime()
}

// hostBashAdvice is added to the note on ignored keys.
func hostBashAdvice(ignored []string) string {
	if !slices.Contains(ignored, "allow_host_bash") {
		return ""
	}
	return `; to run this machine's own programs, inside walls, set "runtime: process"`
}
