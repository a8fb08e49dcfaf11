//go:build linux

package cluster

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"

	"sallyport/e2e/lab"
	"sallyport/internal/image"
	"sallyport/internal/image/release"
	"sallyport/internal/version"
)

// The images that every node has. No registry has them.
const (
	pauseImage   = "localhost/pause:lab"
	sandboxImage = "localhost/sallyport-sandbox:lab"
)

// load gives the node the images in archives such as `docker save` writes.
func (n *Node) load(archives ...string) error {
	for _, archive := range archives {
		if err := n.run("sh", "-c", `ctr --namespace k8s.io images import - <"$0"`, archive); err != nil {
			return err
		}
	}
	return nil
}

// writeImages returns the archives of the images that every node has: the product's as
// `make dist` writes them, but with the lab's CA for their roots, and the lab's own two.
func (c *cluster) writeImages() (archives []string, err error) {
	bin := filepath.Join(c.lab.Dir(), "bin")
	ca, errCA := os.ReadFile(filepath.Join(c.lab.Dir(), "ca.pem"))
	pause, err := os.ReadFile(filepath.Join(bin, "node"))
	if err = errors.Join(errCA, err); err != nil {
		return nil, err
	}
	product := release.Build{Version: version.Version, Arch: runtime.GOARCH, BinDir: bin, Roots: ca}
	proxy, errProxy := product.WriteProxy(c.path())
	launcher, errLauncher := product.WriteLauncher(c.path())
	saved, err := image.Image{
		Names: []string{pauseImage}, Arch: runtime.GOARCH,
		Config: image.Config{Entrypoint: []string{"/pause"}}, Files: []image.Entry{image.File("pause", 0o755, pause)},
	}.Save()
	archives = []string{c.path("pause.tar"), c.path("sandbox.tar"), proxy, launcher}
	return archives, errors.Join(errProxy, errLauncher, err, os.WriteFile(archives[0], saved, 0o644), writeSandboxImage(archives[1], ca))
}

// writeSandboxImage adds to the lab's usual image what tests on an engine mount or commit: the CA, and `python`.
func writeSandboxImage(path string, ca []byte) error {
	rootfsPath, err := lab.Script("docker/sandbox/rootfs.sh")
	if err != nil {
		return err
	}
	rootfs, errRoot := os.ReadFile(rootfsPath)
	added, errAdded := image.Tar(image.File(lab.CAPath[1:], 0o644, ca), image.Symlink("usr/local/bin/python", "/usr/bin/python3"))
	digest := func(layer []byte) string { return fmt.Sprintf("sha256:%x", sha256.Sum256(layer)) }
	config, errConfig := json.Marshal(object{
		"os": "linux", "architecture": runtime.GOARCH,
		"config": image.Config{Cmd: []string{"bash"}, Env: []string{"PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"}},
		"rootfs": object{"type": "layers", "diff_ids": []string{digest(rootfs), digest(added)}},
	})
	manifest, errManifest := json.Marshal([]object{{"Config": "config", "RepoTags": []string{sandboxImage}, "Layers": []string{"rootfs", "added"}}})
	archive, err := image.Tar(
		image.File("manifest.json", 0o644, manifest), image.File("config", 0o644, config),
		image.File("rootfs", 0o644, rootfs), image.File("added", 0o644, added),
	)
	return errors.Join(errRoot, errAdded, errConfig, errManifest, err, os.WriteFile(path, archive, 0o644))
}
