package client

// SetMaxReply lowers the bound, so that a test need not send hundreds of megabytes.
func (c *Client) SetMaxReply(n int) { c.maxReply = n }
