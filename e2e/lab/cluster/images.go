//go:build linux

package cluster

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"sallyport/e2e/lab"
	"sallyport/internal/version"
)

// The images that every node has. No registry has them.
const (
	pauseImage   = "localhost/pause:lab"
	sandboxImage = "localhost/sallyport-sandbox:lab"
)

// Load gives every node the images in an archive such as `docker save` writes.
func Load(t testing.TB, archive string) {
	t.Helper()
	current(t)
	var nodes errgroup.Group
	for _, n := range Nodes {
		nodes.Go(func() error { return n.load(archive) })
	}
	lab.Check(t, nodes.Wait())
}

func (n *Node) load(archives ...string) error {
	for _, archive := range archives {
		if err := n.run("sh", "-c", `ctr --namespace k8s.io images import - <"$0"`, archive); err != nil {
			return err
		}
	}
	return nil
}

// writeImages returns the archives of the images that every node has.
func (c *cluster) writeImages() (archives []string, err error) {
	bin, ca := filepath.Join(c.lab.Dir(), "bin"), filepath.Join(c.lab.Dir(), "ca.pem")
	rootfsPath, err := lab.BuildScript("docker/sandbox/rootfs.sh")
	if err != nil {
		return nil, err
	}
	rootfs, errRoot := os.ReadFile(rootfsPath)
	trust, errTrust := layerOf(map[string]string{lab.CAPath: ca})
	pause, errPause := layerOf(map[string]string{"/pause": bin + "/node"})
	proxy, errProxy := layerOf(map[string]string{
		"/egress-proxy": bin + "/egress-proxy", "/sandbox-agent": bin + "/sandbox-agent", "/etc/ssl/certs/ca-certificates.crt": ca,
	})
	archives = []string{c.path("pause.tar"), c.path("proxy.tar"), c.path("sandbox.tar")}
	return archives, errors.Join(errRoot, errTrust, errPause, errProxy,
		writeImage(archives[0], pauseImage, object{"Entrypoint": []string{"/pause"}}, pause),
		writeImage(archives[1], "localhost/sallyport-proxy:"+version.Version, object{}, proxy),
		writeImage(archives[2], sandboxImage, object{
			"Cmd": []string{"bash"}, "Env": []string{"PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"},
		}, rootfs, trust),
	)
}

// layerOf returns a layer that has, at each path, a copy of a file of this machine.
func layerOf(files map[string]string) ([]byte, error) {
	var layer bytes.Buffer
	w := tar.NewWriter(&layer)
	for path, from := range files {
		content, err := os.ReadFile(from)
		if err = errors.Join(err, add(w, strings.TrimPrefix(path, "/"), content)); err != nil {
			return nil, err
		}
	}
	err := w.Close()
	return layer.Bytes(), err
}

func writeImage(path, name string, config object, layers ...[]byte) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	w := tar.NewWriter(file)
	var names, digests []string
	for i, layer := range layers {
		names, digests = append(names, fmt.Sprint(i, ".tar")), append(digests, fmt.Sprintf("sha256:%x", sha256.Sum256(layer)))
		err = errors.Join(err, add(w, names[i], layer))
	}
	for entry, value := range map[string]any{
		"config.json":   object{"os": "linux", "architecture": runtime.GOARCH, "config": config, "rootfs": object{"type": "layers", "diff_ids": digests}},
		"manifest.json": []object{{"Config": "config.json", "RepoTags": []string{name}, "Layers": names}},
	} {
		text, errJSON := json.Marshal(value)
		err = errors.Join(err, errJSON, add(w, entry, text))
	}
	return errors.Join(err, w.Close(), file.Close())
}

func add(w *tar.Writer, name string, content []byte) error {
	if err := w.WriteHeader(&tar.Header{Name: name, Mode: 0o755, Size: int64(len(content))}); err != nil {
		return err
	}
	_, err := w.Write(content)
	return err
}
