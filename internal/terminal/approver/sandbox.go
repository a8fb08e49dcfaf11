package approver

import (
	"context"
	"time"

	"sallyport/api"
	"sallyport/client"
	"sallyport/internal/wait"
)

// ShowSandbox is Show for the prompts of one sandbox, which it gets itself. It waits for a daemon that is away.
func ShowSandbox(ctx context.Context, c *client.Client, instance string, console Console) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	all, own := make(chan api.Event), make(chan api.Event)
	go func() {
		defer close(all)
		for Follow(ctx, c, all) != nil && wait.Sleep(ctx, 200*time.Millisecond) {
			continue
		}
	}()
	go func() {
		for e := range all {
			if p, ok := e.Body.(api.Prompt); ok && p.Instance != instance {
				continue
			}
			select {
			case own <- e:
			case <-ctx.Done():
			}
		}
	}()
	Show(ctx, c, own, console)
}
