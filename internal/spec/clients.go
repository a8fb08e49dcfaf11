package spec

import (
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"sallyport/api"
	"sallyport/internal/config"
	"sallyport/internal/errkind"
)

// Bounds on what a client adds to a spec.
const (
	MaxAskedMounts = 32
	maxLabels      = 32
	maxLabelValue  = 255
)

var validLabel = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_./-]{0,62}$`)

// AddMounts adds mounts that must each lie in one of roots, links resolved. The
// runtime checks that again as it mounts them.
func (s *Spec) AddMounts(mounts []api.Mount, roots []string) error {
	if len(mounts) > MaxAskedMounts {
		return errkind.Invalid.Errorf("a sandbox may ask for at most %d mounts", MaxAskedMounts)
	}
	all := slices.Clone(s.Config.Mounts)
	for _, m := range mounts {
		target := path.Clean(m.ContainerPath)
		// One message, so that a client cannot learn what exists outside its roots.
		i := slices.IndexFunc(roots, func(root string) bool { return liesIn(m.HostPath, root) })
		if i < 0 {
			return errkind.Invalid.Errorf("cannot mount %.200q: it must exist, and lie in a directory that this key may mount from (mount_roots, deerflow_dir)", m.HostPath)
		} else if s.Covers(target) {
			return errkind.Invalid.Errorf("cannot mount at %.200q: a mount of the launcher's configuration is there", target)
		}
		all = append(all, config.Mount{HostPath: filepath.Clean(m.HostPath), ContainerPath: target, ReadOnly: m.ReadOnly, Within: roots[i]})
	}
	s.Config.Mounts = all
	return s.Validate()
}

// Covers reports whether target is one of the spec's mounts or lies in one.
func (s *Spec) Covers(target string) bool {
	return slices.ContainsFunc(s.Config.Mounts, func(m config.Mount) bool { return strings.HasPrefix(target+"/", m.ContainerPath+"/") })
}

func liesIn(name, root string) bool {
	resolved, err := filepath.EvalSymlinks(filepath.Clean(name))
	top, rootErr := filepath.EvalSymlinks(root)
	rel, relErr := filepath.Rel(top, resolved)
	return filepath.IsAbs(name) && err == nil && rootErr == nil && relErr == nil && filepath.IsLocal(rel)
}

// CheckLabels reports what is wrong with a sandbox's labels.
func CheckLabels(labels map[string]string) error {
	if len(labels) > maxLabels {
		return errkind.Invalid.Errorf("a sandbox may have at most %d labels", maxLabels)
	}
	for key, value := range labels {
		if !validLabel.MatchString(key) || len(value) > maxLabelValue {
			return errkind.Invalid.Errorf("the label %.70q is not valid; a key is up to 63 letters, digits and '_./-', and a value up to %d bytes", key, maxLabelValue)
		}
	}
	return nil
}
