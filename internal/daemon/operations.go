package daemon

import (
	"sallyport/internal/agent/commands"
	"sallyport/internal/agent/files"
	"sallyport/internal/sandbox"
)

// Files is Agent for file operations.
func (c *Client) Files(s sandbox.Info) *files.Client {
	return files.NewClient(c.transport, baseURL+Path("/local/agents", s.ID, s.Instance))
}

// Commands is Agent for commands whose output is text.
func (c *Client) Commands(s sandbox.Info) *commands.Client {
	return commands.NewClient(c.transport, baseURL+Path("/local/agents", s.ID, s.Instance))
}
