package agent

// The flags of an agent that no container engine looks after; see server.Host.
const (
	ReadyFlag     = "ready-fd"
	ProcessesFlag = "max-processes"
)
