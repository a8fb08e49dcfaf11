package server

import (
	"errors"
	"net/http"
	"os"
	"slices"
	"strings"

	"sallyport/internal/guest/fileapi"
	"sallyport/internal/guest/fileops"
	"sallyport/internal/guest/safepath"
)

func (s *server) fileRoutes(mux *http.ServeMux) { fileapi.Register(mux, s.fileSandbox) }

func (s *server) fileSandbox() (fileapi.Sandbox, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.defaults == nil {
		// Guessing would do as root what was meant for another user.
		return fileapi.Sandbox{}, errors.New("the sandbox's agent has not been given its default user yet")
	}
	return s.defaults.files, nil
}

// confine resolves the permitted paths now, before a command could turn one into a link.
func (s *server) confine(d *defaults, dir string) (fileapi.Sandbox, error) {
	resolve := func(path string) string {
		if resolved, err := safepath.Everything(s.Dir).Resolve(path, 0); err == nil {
			return resolved
		}
		return within(s.Dir, path) // nothing resolves to it, so it admits nothing
	}
	box := fileapi.Sandbox{User: d.user, Dir: d.dir, Lookup: s.System.Lookup, View: safepath.View{Base: resolve(dir)}}
	box.State = &fileops.State{Changed: func() { s.takeManifest(d) }}
	if info, err := os.Stat(dir); err == nil && info.IsDir() && d.asked.Dir == "" {
		box.Dir = dir // as for a shell
	}
	for _, path := range append([]string{dir}, d.asked.ExtraPaths...) {
		box.View.Roots = append(box.View.Roots, safepath.Root{Path: resolve(path)})
	}
	for _, m := range d.asked.Mounts {
		box.View.Roots = append(box.View.Roots, safepath.Root{Path: resolve(m.Path), ReadOnly: m.ReadOnly})
		box.Mounts = append(box.Mounts, resolve(m.Path))
	}
	// The runtime may have added more, such as an image's volumes.
	points, err := s.System.Mounts()
	for _, point := range points {
		if strings.HasPrefix(point, box.View.Base+"/") {
			box.Mounts = append(box.Mounts, point)
		}
	}
	return box, err
}

// takeManifest gives later commands the manifests' variables, as if the user had set them.
func (s *server) takeManifest(d *defaults) {
	s.mu.Lock()
	defer s.mu.Unlock()
	added := d.files.State.Environment()
	d.asked.Env, d.asked.Listed = slices.Concat(d.given.Env, added), slices.Clone(d.given.Listed)
	for _, entry := range added {
		name, _, _ := strings.Cut(entry, "=")
		d.asked.Listed = append(d.asked.Listed, name)
	}
}
