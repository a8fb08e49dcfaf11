package sandboxtest

import (
	"context"
	"io"

	"sallyport/internal/runtime"
	"sallyport/internal/wait"
)

// Output implements runtime.Runtime, with what Instance.Stop was given.
func (r *Runtime) Output(ctx context.Context, instance string, _ runtime.OutputPart, w io.Writer) error {
	if wait.IsClosed(r.gone()) {
		return ErrUnreachable
	}
	output, _ := r.LastOutput(ctx, instance)
	_, err := io.WriteString(w, output)
	return err
}
