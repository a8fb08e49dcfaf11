package config

import (
	"maps"
	"path"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/docker/go-units"
	"go.yaml.in/yaml/v3"
)

var (
	memoryBounds = bounds[int64]{6 * units.MiB, units.PiB, "write a size of at least 6m, with its unit, like 512m or 4g"}
	shmBounds    = bounds[int64]{64 * units.KiB, units.PiB, "write a size of at least 64k, with its unit, like 64m or 1g"}
	cpuBounds    = bounds[float64]{0.01, 4096, "write a number from 0.01 to 4096, like 2 or 0.5"}
	pidsBounds   = bounds[int64]{1, 1 << 22, "write a whole number from 1 to 4194304"}

	parseProfile = oneOf(ProfileAuto, ProfileAIO, ProfilePlain)

	dockerName = regexp.MustCompile(`^[a-zA-Z0-9][a-zA-Z0-9_.-]*$`) // a count here would slow every program's start
	// The engine judges a reference in full; this only catches what is plainly not one.
	imageName = regexp.MustCompile(`^[a-zA-Z0-9\[][a-zA-Z0-9_.:/\[\]-]*(@[a-z0-9]+:[0-9a-fA-F]+)?$`)
)

func (d *decoder) sandboxKeys(s *Sandbox, l *Launcher) keys {
	known := keys{
		"image":            scalar(d, &s.Image, checked(checkImage)),
		"profile":          scalar(d, &s.Profile, parseProfile),
		"port":             scalar(d, &s.RelayPort, parsePort),
		"container_prefix": scalar(d, &s.ContainerPrefix, checked(checkName)),
		"mounts":           d.mounts(&s.Mounts),
		"environment":      d.environment(&s.Environment),
		"resources":        d.block(d.resourceKeys(&s.Resources)),
		"seccomp":          scalar(d, &s.Seccomp, d.parseSeccomp),
		"network":          d.block(d.networkKeys(&s.Network)),
		"secrets":          d.secrets(&s.Secrets),
		"runtime":          scalar(d, &s.Runtime, parseRuntime),
	}
	maps.Copy(known, d.daemonKeys(l))
	maps.Copy(known, d.toolKeys(&s.Tools))
	for _, key := range ignoredKeys {
		known[key] = d.ignore
	}
	return known
}

func (d *decoder) resourceKeys(r *Resources) keys {
	return keys{
		"memory": scalar(d, &r.Memory, within(memoryBounds, parseSize)),
		"cpus":   scalar(d, &r.CPUs, within(cpuBounds, parseFloat)),
		"pids":   scalar(d, &r.Pids, within(pidsBounds, parseInt64)),
		"shm":    scalar(d, &r.Shm, within(shmBounds, parseSize)),
	}
}

func (d *decoder) mountKeys(m *Mount) keys {
	return keys{
		"host_path":      scalar(d, &m.HostPath, d.paths.abs),
		"volume":         scalar(d, &m.Volume, checked(checkName)),
		"container_path": scalar(d, &m.ContainerPath, parseContainerPath),
		"read_only":      scalar(d, &m.ReadOnly, parseBool),
		"writable_git":   scalar(d, &m.WritableGit, parseBool),
	}
}

func (d *decoder) mounts(dst *[]Mount) reader {
	return func(f field) error {
		lines := map[string]int{}
		for _, item := range entries(f) {
			if isNull(item.node) {
				continue
			}
			if item.node.Kind != yaml.MappingNode {
				return d.fail(item, hint("write a mount like {host_path: ./src, container_path: /workspace}"))
			}
			var m Mount
			if err := d.block(d.mountKeys(&m))(item); err != nil {
				return err
			}
			if !d.wants(item) {
				continue
			}
			if err := m.check(); err != nil {
				return d.fail(item, err)
			}
			if first, ok := lines[m.ContainerPath]; ok {
				return d.fail(item, hintf("the mount on line %d has the same container_path; remove one", first))
			}
			lines[m.ContainerPath] = item.line
			*dst = append(*dst, m)
		}
		return nil
	}
}

func (m Mount) check() error {
	switch {
	case (m.HostPath == "") == (m.Volume == ""):
		return hint("a mount needs either host_path or volume, and not both")
	case m.HostPath != "" && !filepath.IsAbs(m.HostPath):
		return hint("host_path must be absolute")
	case m.Within != "" && (m.HostPath == "" || !filepath.IsAbs(m.Within)):
		return hint("only a host path can be confined, and only to an absolute path")
	case m.Volume != "" && checkName(m.Volume) != nil:
		return hintf("the volume's name is not valid: %v", checkName(m.Volume))
	case m.ReadOnly && m.WritableGit:
		return hint("a read-only mount cannot have a writable .git; choose one")
	}
	if clean, err := parseContainerPath(m.ContainerPath); err != nil || clean != m.ContainerPath {
		return hint("a mount needs a container_path, like /workspace")
	}
	return nil
}

// environment keeps each value as it is spelled, so 1.10 and 0755 are not read as numbers.
func (d *decoder) environment(dst *map[string]string) reader {
	return func(f field) error {
		fields, err := d.mapping(f)
		if err != nil || len(fields) == 0 {
			return err
		}
		*dst = make(map[string]string, len(fields))
		for _, entry := range fields {
			if d.skips(entry) {
				continue
			}
			value, _, err := d.value(entry)
			if err != nil {
				return err
			}
			if err := checkVariable(entry.key, value); err != nil {
				return d.fail(entry, err)
			}
			(*dst)[entry.key] = value
		}
		return nil
	}
}

func checkVariable(name, value string) error {
	if name == "" || strings.ContainsAny(name, "=: \t\n\x00") {
		return hint(`a variable's name cannot be empty or hold "=", ":" or spaces`)
	}
	if strings.ContainsRune(value, 0) {
		return hint("a variable's value cannot hold a NUL character")
	}
	return nil
}

func checkImage(s string) error {
	if !imageName.MatchString(s) || strings.Contains(s, "://") {
		return hint("write an image reference, like debian:12 or registry.example.com/team/image:1.0")
	}
	return nil
}

func checkName(s string) error {
	if len(s) > 255 || !dockerName.MatchString(s) {
		return hint(`use letters, digits, "_", "." and "-", starting with a letter or digit`)
	}
	return nil
}

func parseContainerPath(s string) (string, error) {
	if s = path.Clean(s); !path.IsAbs(s) || s == "/" || strings.ContainsRune(s, 0) {
		return "", hint("the path inside the sandbox must be absolute and not /, like /workspace")
	}
	return s, nil
}

func isSeccompKeyword(s string) bool { return s == "default" || s == "unconfined" }

func (d *decoder) parseSeccomp(s string) (string, error) {
	if word := strings.ToLower(s); isSeccompKeyword(word) {
		return word, nil
	}
	return d.paths.abs(s)
}
