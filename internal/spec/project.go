package spec

import (
	"slices"
	"strings"

	"sallyport/internal/config"
)

// Source names the sandboxes that share answers of the scope always with this one. An approval
// for another template, or for a sandbox with a longer list, would open more than was asked for.
func (s *Spec) Source() string {
	source := s.wholeSource()
	if name := s.Template(); name != "" {
		source += " (template " + name + ")"
	}
	if list := s.Asked.Narrowing.List; list != nil {
		source += " (list " + list.Group + ")"
	}
	return source
}

// SharesDenials reports whether a denial of the scope always, given to source, holds for this
// sandbox. No choice of a template or a list gets away from one, and nor does a project.
func (s *Spec) SharesDenials(source string) bool {
	whole := s.wholeSource()
	return source == whole || strings.HasPrefix(source, whole+" (template ") || strings.HasPrefix(source, whole+" (list ") ||
		s.Project != "" && source == s.ConfigPath
}

func (s *Spec) wholeSource() string {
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
