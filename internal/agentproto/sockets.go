package agentproto

// SocketOwner is the reply to GET sockets/PORT: the start of two command lines, which any
// process can rewrite.
type SocketOwner struct {
	Command []string `json:"command,omitempty"`
	Parent  []string `json:"parent,omitempty"`
}
