package agentproto

// The flags of an agent that no container engine looks after; see server.Host.
const (
	ReadyFlag     = "ready-fd"
	ProcessesFlag = "max-processes"
)

// SSHAgentSocket is where programs in a sandbox find the forwarded ssh-agent.
const SSHAgentSocket = "/run/sallyport/ssh-agent.sock"
