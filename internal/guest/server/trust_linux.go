package server

import (
	"errors"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"sallyport/internal/agentproto"
	"sallyport/internal/guest/trust"
)

// trustDirs are tried in turn. The last is writable even if the image is not.
var trustDirs = []string{"/etc/sallyport", "/run/sallyport", "/dev/shm/sallyport"}

func (s *server) putTrust(w http.ResponseWriter, r *http.Request) {
	var t agentproto.Trust
	if decode(w, r, &t) {
		reply(w, s.trust(t))
	}
}

func (s *server) trust(t agentproto.Trust) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.defaults == nil {
		return errors.New("the sandbox's agent has not been given its defaults yet")
	}
	given := slices.Concat(s.baseEnv, s.defaults.given.Env)
	options := trust.Options{
		// Only a container's first process can be sure that the system is the sandbox's own.
		System: !s.OnHost && os.Getpid() == 1 && s.System.Root == "/",
		Getenv: func(name string) (value string) {
			for _, entry := range given {
				if v, ok := strings.CutPrefix(entry, name+"="); ok {
					value = v
				}
			}
			return value
		},
	}
	for _, dir := range trustDirs {
		options.Dirs = append(options.Dirs, filepath.Join(s.System.Root, dir))
	}
	env, err := trust.Install([]byte(t.Certificates), options)
	if err != nil {
		return err
	}
	s.trustEnv = slices.Clone(t.Env)
	for _, name := range slices.Sorted(maps.Keys(env)) {
		s.trustEnv = append(s.trustEnv, name+"="+env[name])
	}
	return nil
}

// withTrustListed makes one-shot commands keep the variables of trust.
func (s *server) withTrustListed(d agentproto.Defaults) agentproto.Defaults {
	d.Listed = slices.Clip(d.Listed)
	for _, entry := range s.trustEnv {
		name, _, _ := strings.Cut(entry, "=")
		d.Listed = append(d.Listed, name)
	}
	return d
}
