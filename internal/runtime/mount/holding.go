package mount

import "sallyport/internal/runtime"

// SecretFiles returns those of a plan, for Request.Hidden.
func SecretFiles(p runtime.Plan) (hidden []Protected) {
	for _, path := range p.SecretFiles {
		hidden = append(hidden, Protected{Path: path, What: "the file of a secret"})
	}
	return hidden
}

// Holding returns the host path of a mount that is path or contains it, links resolved,
// or "" if there is none. path must be absolute.
func Holding(mounts []runtime.Mount, path string) string {
	end := trace(path).end
	for _, m := range mounts {
		if m.HostPath == "" {
			continue
		}
		if _, ok := trace(m.HostPath).end.contains(end.path); ok {
			return m.HostPath
		}
	}
	return ""
}
