package sandboxtest

import (
	"context"
	"io"

	"sallyport/internal/runtime"
)

// Output implements runtime.Runtime, with what Instance.Stop was given.
func (r *Runtime) Output(ctx context.Context, instance string, _ runtime.OutputPart, w io.Writer) error {
	output, _ := r.LastOutput(ctx, instance)
	_, err := io.WriteString(w, output)
	return err
}
