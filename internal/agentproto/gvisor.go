package agentproto

import "time"

// The flags of an agent that is meant to run under gVisor.
const (
	// GVisorFlag has it refuse all work on any other kernel, and under a runsc whose
	// settings would lose files or expose the machine's network stack.
	GVisorFlag = "require-gvisor"
	// VolumeFlag names one of the engine's own volumes, as NAME:PATH, since gVisor does
	// not show where a mount comes from. It may be repeated.
	VolumeFlag = "volume"
)

// DockerTimeout is how long the agent waits for an engine inside the sandbox to answer.
const DockerTimeout = 45 * time.Second

// AgentDir is where a sandbox has the agent's volume.
const AgentDir = "/.sallyport"

// ProbeFile is an empty file in AgentDir, on which the agent tries whether runsc keeps a mount read-only.
const ProbeFile = "probe"
