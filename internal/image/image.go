// Package image makes container images of static programs, with no engine and no builder.
// The same files always give the same bytes.
package image

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
)

// Image is a Linux image of one layer.
type Image struct {
	Names  []string // each with its tag
	Arch   string   // as in GOARCH
	Config Config
	Files  []Entry
}

// Config is what a container of the image runs by default, under the OCI specification's names.
type Config struct {
	Entrypoint []string
	Cmd        []string `json:",omitempty"`
	Env        []string `json:",omitempty"`
	WorkingDir string   `json:",omitempty"`
}

// Save returns the image in the format of `docker save`, which Docker, Podman, containerd
// and skopeo all read.
func (img Image) Save() ([]byte, error) {
	layer, err := Tar(img.Files...)
	if err != nil {
		return nil, err
	}
	config, err := json.Marshal(map[string]any{
		"architecture": img.Arch,
		"os":           "linux",
		"created":      "1970-01-01T00:00:00Z",
		"config":       img.Config,
		"rootfs":       map[string]any{"type": "layers", "diff_ids": []string{fmt.Sprintf("sha256:%x", sha256.Sum256(layer))}},
	})
	if err != nil {
		return nil, err
	}
	manifest, err := json.Marshal([]map[string]any{{"Config": "config.json", "Layers": []string{"layer.tar"}, "RepoTags": img.Names}})
	if err != nil {
		return nil, err
	}
	return Tar(File("layer.tar", 0o644, layer), File("config.json", 0o644, config), File("manifest.json", 0o644, manifest))
}

// ReadRoots returns the first of this machine's bundles of root certificates that has any, or nil.
func ReadRoots(paths []string) []byte {
	for _, path := range paths {
		if roots, err := os.ReadFile(path); err == nil && len(roots) > 0 {
			return roots
		}
	}
	return nil
}

// Roots puts a bundle, if there is one, where Go's programs look first.
func Roots(bundle []byte) []Entry {
	if len(bundle) == 0 {
		return nil
	}
	return []Entry{
		Dir("etc", 0o755), Dir("etc/ssl", 0o755), Dir("etc/ssl/certs", 0o755),
		File("etc/ssl/certs/ca-certificates.crt", 0o644, bundle),
	}
}
