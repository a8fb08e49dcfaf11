package agentproto

import "time"

// StopGrace is how long the main command has to end after PUT stop, before the agent kills it.
const StopGrace = 10 * time.Second
