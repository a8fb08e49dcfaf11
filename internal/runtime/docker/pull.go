package docker

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	cerrdefs "github.com/containerd/errdefs"
	"github.com/distribution/reference"
	"github.com/docker/docker/api/types/image"

	"sallyport/api"
	"sallyport/internal/errkind"
	"sallyport/internal/runtime"
)

// ensureImage describes an image, which it first pulls if the engine lacks it.
func (r *Runtime) ensureImage(ctx context.Context, name string, progress func(runtime.Progress)) (image.InspectResponse, error) {
	if _, err := reference.ParseAnyReference(name); err != nil {
		return image.InspectResponse{}, fmt.Errorf("%q is not an image's name: %w", name, err)
	}
	info, err := r.api.ImageInspect(ctx, name)
	if cerrdefs.IsNotFound(err) && strings.HasPrefix(name, proxyRepository+":") {
		return info, errkind.WithCode(api.CodeImageUnavailable, fmt.Errorf("the image %s is gone, and is never pulled, since a registry could give that name to anyone; try again", name))
	}
	if cerrdefs.IsNotFound(err) && strings.HasPrefix(name, builtRepository+":") { // nor is this
		return info, fmt.Errorf("%w; try again", runtime.ErrBuiltGone)
	}
	if cerrdefs.IsNotFound(err) {
		if err := r.pull(ctx, name, progress); err != nil {
			if ctx.Err() != nil {
				return info, ctx.Err()
			}
			return info, errkind.WithCode(api.CodeImageUnavailable, fmt.Errorf("the image %s is not on the engine and cannot be pulled: %w; check its name, and use `%s login` if it is private", name, engineError{err}, r.brand().command()))
		}
		info, err = r.api.ImageInspect(ctx, name)
	}
	return info, cannot("inspect the image "+name, err)
}

func (r *Runtime) pull(ctx context.Context, name string, progress func(runtime.Progress)) error {
	ref, err := reference.ParseNormalizedNamed(name)
	if err != nil {
		return err
	}
	auth, err := registryAuth(ctx, r.opts.Endpoint.ConfigDir, reference.Domain(ref))
	if err != nil {
		progress(runtime.Progress{Note: fmt.Sprintf("pulling %s without credentials: %v", name, err)})
	}
	meter := pullMeter{Progress: runtime.Progress{Task: "pulling " + name}, layers: map[string]byteCount{}}
	progress(meter.Progress)
	body, err := r.api.ImagePull(ctx, name, image.PullOptions{RegistryAuth: auth})
	if err != nil {
		return err
	}
	return readMessages(body, func(m message) {
		if meter.update(m) {
			progress(meter.Progress)
		}
	})
}

// message is one line of the engine's reply to a pull or a load.
type message struct {
	ID, Status, Error string
	ProgressDetail    byteCount
	ErrorDetail       struct{ Message string }
}

type byteCount struct{ Current, Total int64 }

// readMessages reads and closes a reply. The engine has already said 200 by the
// time it fails, so the error is in here.
func readMessages(body io.ReadCloser, each func(message)) error {
	defer func() { _ = body.Close() }()
	for decoder := json.NewDecoder(body); ; {
		var m message
		switch err := decoder.Decode(&m); {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return err
		case m.ErrorDetail.Message != "" || m.Error != "":
			return errors.New(cmp.Or(m.ErrorDetail.Message, m.Error))
		}
		each(m)
	}
}

// pullMeter adds up the downloads of a pull. Total grows as layers begin.
type pullMeter struct {
	runtime.Progress
	layers map[string]byteCount
}

func (p *pullMeter) update(m message) (changed bool) {
	before := p.layers[m.ID]
	now := before
	switch m.Status {
	case "Downloading":
		now = byteCount{m.ProgressDetail.Current, max(m.ProgressDetail.Current, m.ProgressDetail.Total)}
	case "Download complete", "Pull complete":
		now.Current = now.Total
	}
	p.layers[m.ID] = now
	p.Done += now.Current - before.Current
	p.Total += now.Total - before.Total
	return now != before
}
