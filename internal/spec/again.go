package spec

import (
	"bytes"
	"encoding/json"
	"maps"
	"slices"

	"sallyport/internal/config"
)

// Again returns the spec for another run of s's sandbox, which was asked for as next. What the
// runtime was given when it made the sandbox stays, and so do its variables.
func (s Spec) Again(next Spec) Spec {
	s.ConfigPath, s.ConfigDigest, s.Layers, s.Flags = next.ConfigPath, next.ConfigDigest, next.Layers, next.Flags
	s.Command, s.Dir, s.Entrypoint, s.Seed = next.Command, next.Dir, next.Entrypoint, next.Seed
	s.Session, s.Terminal, s.Display, s.Attended = next.Session, next.Terminal, next.Display, next.Attended
	s.Ports, s.SSHAgent = next.Ports, next.SSHAgent
	s.Config.Network, s.Config.Secrets, s.Config.Tools = next.Config.Network, next.Config.Secrets, next.Config.Tools
	env := map[string]string{}
	maps.Copy(env, s.Config.Environment)
	maps.Copy(env, next.Config.Environment)
	s.Config.Environment = env
	return s
}

// Lacks returns those of the flags, by their long names, that asked next for something which s
// does not have. The flag "" stands for the command's arguments.
func (s Spec) Lacks(next Spec, flags []string) []string {
	return slices.DeleteFunc(slices.Clone(flags), func(flag string) bool {
		setting, known := settings[flag]
		return known && alike(setting(s), setting(next)) || !known && s.ConfigPath == next.ConfigPath && alike(s.Flags, next.Flags)
	})
}

// settings gives what each flag sets. Any other shapes the policy.
var settings = map[string]func(Spec) any{
	"":           func(s Spec) any { return s.Command },
	"image":      func(s Spec) any { return s.Config.Image },
	"runtime":    func(s Spec) any { return s.Config.RuntimeName() },
	"isolation":  func(s Spec) any { return s.Config.IsolationName() },
	"docker":     func(s Spec) any { return s.Config.Docker },
	"volume":     func(s Spec) any { return s.Config.Mounts },
	"hide":       func(s Spec) any { return s.Config.Hide },
	"sudo":       func(s Spec) any { return s.Config.Sudo },
	"restart":    func(s Spec) any { return s.Config.Restart },
	"env":        func(s Spec) any { return s.Config.Environment },
	"user":       func(s Spec) any { return s.User },
	"workdir":    func(s Spec) any { return s.Dir },
	"in-place":   func(s Spec) any { return s.CopyOf },
	"publish":    func(s Spec) any { return s.Ports },
	"ssh-agent":  func(s Spec) any { return s.SSHAgent },
	"entrypoint": func(s Spec) any { return s.Entrypoint },
}

// LooserThan names the protections that next asks for, and that the sandbox of s was made without.
func (s Spec) LooserThan(next Spec) (lacking []string) {
	has, wants := s.Config, next.Config
	hides := func(patterns, wanted []string) {
		for _, pattern := range wanted {
			if !slices.Contains(has.Hide, pattern) && !slices.Contains(patterns, pattern) {
				lacking = append(lacking, "hide: "+pattern)
			}
		}
	}
	hides(nil, wants.Hide)
	for _, m := range has.Mounts {
		for _, wanted := range wants.Mounts {
			if wanted.ContainerPath != m.ContainerPath {
				continue
			}
			hides(m.Hide, wanted.Hide)
			if wanted.ReadOnly && !m.ReadOnly {
				lacking = append(lacking, "read_only at "+m.ContainerPath)
			} else if m.WritableGit && !wanted.WritableGit {
				lacking = append(lacking, "git's guards at "+m.ContainerPath)
			}
		}
	}
	if wants.IsolationName() == config.IsolationGVisor && has.IsolationName() != config.IsolationGVisor {
		lacking = append(lacking, "isolation: gvisor")
	}
	if has.Sudo && !wants.Sudo {
		lacking = append(lacking, "sudo: false")
	}
	if has.Seccomp != wants.Seccomp && wants.Seccomp != "unconfined" {
		lacking = append(lacking, "seccomp: "+wants.Seccomp)
	}
	return lacking
}

// SamePolicy reports whether next has the same network settings and secrets, whatever their values.
func (s Spec) SamePolicy(next Spec) bool {
	return alike(s.Config.Network, next.Config.Network) && alike(s.Config.Secrets, next.Config.Secrets)
}

// MadeAlike reports whether a new sandbox for next would be made as that of s was.
func (s Spec) MadeAlike(next Spec) bool {
	made := func(c config.Sandbox) config.Sandbox {
		c.Network, c.Secrets, c.Tools, c.Environment, c.Rebuild = config.Network{}, nil, config.Tools{}, nil, false
		return c
	}
	return s.User == next.User && alike(made(s.Config), made(next.Config))
}

// alike compares values as they are stored.
func alike(a, b any) bool {
	first, err := json.Marshal(a)
	second, _ := json.Marshal(b)
	return err == nil && bytes.Equal(first, second)
}
