package daemon

import (
	"sallyport/internal/agentclient"
	"sallyport/internal/sandbox"
)

// Files is Agent for file operations.
func (c *Client) Files(s sandbox.Info) *agentclient.Files {
	return agentclient.NewFiles(c.transport, baseURL+Path("/local/agents", s.ID, s.Instance))
}

// Commands is Agent for commands whose output is text.
func (c *Client) Commands(s sandbox.Info) *agentclient.Commands {
	return agentclient.NewCommands(c.transport, baseURL+Path("/local/agents", s.ID, s.Instance))
}
