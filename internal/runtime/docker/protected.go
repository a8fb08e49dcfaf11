package docker

import "sallyport/internal/runtime/mount"

// Protected lists the files on this machine that give control of the engine.
func (e Endpoint) Protected() []mount.Protected {
	paths := []mount.Protected{{Path: e.socket(), What: "the Docker socket"}}
	if e.TLS != nil {
		paths = append(paths, mount.Protected{Path: e.TLS.Key, What: "the key to the Docker engine"})
	}
	return paths
}
