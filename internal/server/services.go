package server

import (
	"context"
	"net/http"
	"strconv"

	"sallyport/internal/runtime"
	"sallyport/internal/sandbox"
)

func stopSandbox(w http.ResponseWriter, r *http.Request, sb *sandbox.Sandbox) error {
	err := sb.Stop(context.WithoutCancel(r.Context()))
	return reply(w, sb.Info(), err)
}

func getOutput(w http.ResponseWriter, r *http.Request, sb *sandbox.Sandbox) (err error) {
	var part runtime.OutputPart
	if lines := r.URL.Query().Get("lines"); lines != "" {
		if part.Lines, err = strconv.Atoi(lines); err != nil || part.Lines < 1 {
			return failf(http.StatusBadRequest, "lines must be a whole number above 0")
		}
	}
	if follow := r.URL.Query().Get("follow"); follow != "" {
		if part.Follow, err = strconv.ParseBool(follow); err != nil {
			return failf(http.StatusBadRequest, "follow must be true or false")
		}
	}
	w.Header().Set("Content-Type", "application/octet-stream")
	out := &outputWriter{w: w, flush: part.Follow}
	if err = sb.Output(r.Context(), part, out); err != nil && out.begun {
		panic(http.ErrAbortHandler) // so that the client does not take it for the end
	}
	return err
}

// outputWriter notes whether a reply has begun.
type outputWriter struct {
	w            http.ResponseWriter
	flush, begun bool
}

func (o *outputWriter) Write(p []byte) (int, error) {
	o.begun = true
	n, err := o.w.Write(p)
	if err == nil && o.flush {
		err = http.NewResponseController(o.w).Flush()
	}
	return n, err
}
