package localclient

import (
	"context"
	"net/http"
	"strconv"
	"time"

	"sallyport/api"
	"sallyport/client"
	"sallyport/internal/wait"
)

// Follow passes one sandbox's events to handle, until ctx ends or the sandbox is gone. With answers, its
// connections are held meanwhile. After a break it calls lost, waits for a daemon, and gets every prompt again.
func (c *Client) Follow(ctx context.Context, s api.Sandbox, answers bool, handle func(api.Event), lost func()) {
	for again := true; again; again = wait.Sleep(ctx, 200*time.Millisecond) {
		stream, err := c.openStream(ctx, "/local/sandboxes/"+instancePath(s)+"/follow?answers="+strconv.FormatBool(answers), nil)
		if client.StatusOf(err) == http.StatusNotFound {
			return
		} else if err != nil {
			continue
		}
		for event, err := stream.next(); err == nil; event, err = stream.next() {
			handle(event)
		}
		_ = stream.Close()
		lost()
	}
}
