package agentclient

import (
	"context"
	"net/http"

	"sallyport/internal/agentclient/bounded"
	"sallyport/internal/agentproto"
)

// Seed puts the seed in place, in as many requests as its files need. It may be repeated.
// It returns the agent's notes, safe to print.
func (c *Client) Seed(ctx context.Context, seed agentproto.Seed) (notes []string, err error) {
	for len(seed.Dirs)+len(seed.Links)+len(seed.Files) > 0 {
		n := filesThatFit(seed.Files)
		part := agentproto.Seed{Dirs: seed.Dirs, Links: seed.Links, Files: seed.Files[:n]}
		var reply agentproto.SetupReply
		err := c.admin.Call(ctx, bounded.Request{Method: http.MethodPut, Route: "seed", Body: part, Timeout: replyTimeout, MaxReply: maxSetupReply}, &reply)
		if err != nil {
			return nil, adminError(ctx, err)
		}
		for _, note := range reply.Notes[:min(len(reply.Notes), maxNotes-len(notes))] {
			notes = append(notes, bounded.Text(note, maxErrorText))
		}
		seed = agentproto.Seed{Files: seed.Files[n:]}
	}
	return notes, nil
}

// filesThatFit counts the first files that go in one request, and at least one if there is any.
func filesThatFit(files []agentproto.SeedFile) int {
	const overhead = 64
	size := 0
	for i, f := range files {
		if size += len(f.Data) + len(f.Path) + overhead; size > agentproto.MaxSeedFile && i > 0 {
			return i
		}
	}
	return len(files)
}
