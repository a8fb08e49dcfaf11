package docker

import (
	"bytes"
	"context"
	"crypto/sha256"
	"runtime/debug"
	"slices"

	cerrdefs "github.com/containerd/errdefs"

	"sallyport/internal/image"
	"sallyport/internal/runtime"
)

const (
	proxyRepository = "sallyport-proxy"
	proxyPath       = "/" + runtime.ProxyProgram
)

// proxyImage is the recipe of the sidecar's image.
type proxyImage struct {
	tag   string
	arch  string
	proxy *program
	roots []byte // empty if the host has no bundle
}

func newProxyImage(binDir, arch string) (*proxyImage, error) {
	proxy, err := findProgram(binDir, runtime.ProxyProgram, arch)
	if err != nil {
		return nil, err
	}
	img := &proxyImage{arch: arch, proxy: proxy, roots: image.ReadRoots(runtime.RootBundles)}
	img.tag = proxyRepository + ":" + shortHash(sha256.Sum256(slices.Concat(proxy.sum[:], img.roots)))
	return img, nil
}

// save returns the image for the engine to load. The bytes are reproducible, so
// launchers that race to load it end up with one image.
func (img *proxyImage) save() ([]byte, error) {
	proxy, err := img.proxy.read()
	if err != nil {
		return nil, err
	}
	return image.Image{
		Names:  []string{img.tag},
		Arch:   img.arch,
		Config: image.Config{Entrypoint: []string{proxyPath}},
		Files:  append(image.Roots(img.roots), image.File(runtime.ProxyProgram, 0o755, proxy)),
	}.Save()
}

// ensureProxyImage returns the name of the sidecar's image once the engine has
// it. The engine is asked every time, since the user may have pruned it. Our own
// image is never pulled: its name in a registry could belong to anyone.
func (l *launch) ensureProxyImage(ctx context.Context) (string, error) {
	if l.plan.ProxyImage != "" {
		_, err := l.ensureImage(ctx, l.plan.ProxyImage, l.report)
		return l.plan.ProxyImage, err
	}
	img, err := l.proxyImage.get(ctx, func() (*proxyImage, error) { return newProxyImage(l.opts.BinDir, l.info.arch) })
	if err != nil {
		return "", err
	}
	unlock, err := l.shared.Lock(ctx, "image")
	if err != nil {
		return "", err
	}
	defer unlock()

	if _, err := l.api.ImageInspect(ctx, img.tag); !cerrdefs.IsNotFound(err) {
		return img.tag, cannot("look for the sidecar's image", err)
	}
	defer debug.FreeOSMemory() // a daemon would hold on to several copies of the program
	saved, err := img.save()
	if err != nil {
		return "", err
	}
	reply, err := l.api.ImageLoad(ctx, bytes.NewReader(saved))
	if err == nil {
		err = readMessages(reply.Body, func(message) {})
	}
	if err == nil && !l.info.podman { // a load leaves the time of tagging unset, and Prune goes by it
		err = l.api.ImageTag(ctx, img.tag, img.tag)
	}
	return img.tag, cannot("load the sidecar's image", err)
}
