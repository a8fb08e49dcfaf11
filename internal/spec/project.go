package spec

import (
	"slices"

	"sallyport/internal/config"
)

// Source names the sandboxes that share answers of the scope always with this one.
func (s *Spec) Source() string {
	switch {
	case s.Client != "":
		return "client " + s.Client
	case s.Project != "":
		return ProjectSource(s.Project)
	}
	return s.ConfigPath
}

// ProjectSource is the Source of a project's sandboxes.
func ProjectSource(root string) string { return "project " + root }

// Reach returns what the sandbox can see or change of this machine. That includes its
// project, even if it works on a copy, since its changes are applied there.
func (s *Spec) Reach() []config.Mount {
	reach := slices.Clone(s.Config.Mounts)
	for _, dir := range []string{s.Project, s.CopyOf} {
		if dir != "" {
			reach = append(reach, config.Mount{HostPath: dir})
		}
	}
	return reach
}
