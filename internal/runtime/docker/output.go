package docker

import (
	"context"
	"io"
	"strconv"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/pkg/stdcopy"

	"sallyport/internal/runtime"
)

// Output implements runtime.Runtime. baseSpec bounds what the engine keeps.
func (r *Runtime) Output(ctx context.Context, instance string, part runtime.OutputPart, w io.Writer) error {
	c, err := r.sandboxContainer(ctx, instance)
	if err != nil {
		return r.explain(err)
	}
	options := container.LogsOptions{ShowStdout: true, ShowStderr: true, Follow: part.Follow}
	if part.Lines > 0 {
		options.Tail = strconv.Itoa(part.Lines)
	}
	body, err := r.api.ContainerLogs(ctx, c.ID, options)
	if err == nil {
		defer body.Close()
		_, err = stdcopy.StdCopy(w, w, body)
	}
	return r.explain(cannot("read the sandbox's output", err))
}
