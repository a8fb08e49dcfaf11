package client

import (
	"context"
	"io"
	"net/http"
	"strconv"

	"sallyport/api"
)

// Stop ends the sandbox's programs and keeps its files. Its command gets SIGTERM and ten
// seconds. A service stays stopped until Start. Only the admin may.
func (s *Sandbox) Stop(ctx context.Context) (api.Sandbox, error) {
	return post[api.Sandbox](ctx, s, "/stop", nil)
}

// OutputOptions select a part of a sandbox's output. The zero value selects all that is kept.
type OutputOptions struct {
	Lines  int  // only so many from the end
	Follow bool // and then what comes, until the sandbox stops
}

// Output returns what the sandbox's detached command wrote to stdout and stderr, also once
// that has ended. The bytes are the sandbox's own, escapes and all. Only the admin may.
func (s *Sandbox) Output(ctx context.Context, o OutputOptions) (io.ReadCloser, error) {
	query := []string{"follow", strconv.FormatBool(o.Follow)}
	if o.Lines != 0 {
		query = append(query, "lines", strconv.Itoa(o.Lines))
	}
	return s.client.Stream(ctx, http.MethodGet, s.path("/output", query...), nil)
}
