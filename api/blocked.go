package api

import "sallyport/api/commands"

// BlockedState says whether a blocked destination is worth another try.
type BlockedState string

// The states of a blocked destination.
const (
	BlockedRefused BlockedState = "refused" // another try would be refused too
	BlockedWaiting BlockedState = "waiting" // the admin has been asked
	BlockedAllowed BlockedState = "allowed" // the admin has allowed it since
)

// Blocked is a destination that the policy refused or is asking about. Host is empty for
// UDP, for ICMP and for refusals that were summed, and Port is 0 for a DNS lookup.
// Method and Path are set if the verdict is about one request, and not about its host.
type Blocked struct {
	Subject
	State  BlockedState `json:"state"`
	Reason string       `json:"reason"` // a stable word, as in a Record
	Detail string       `json:"detail"` // a sentence for a person or a model
}

// BlockedList is what the policy blocked while a command ran. The proxy cannot tell
// processes apart, so it includes what the sandbox's other processes tried.
type BlockedList struct {
	Blocked []Blocked `json:"blocked"`
	// Incomplete means that there were too many to list, or that some may have been missed.
	Incomplete bool `json:"blocked_incomplete,omitempty"`
}

// CommandResult is a command's result, with what was blocked since its previous result, or
// since its start if the caller chose its id.
type CommandResult struct {
	commands.Result
	BlockedList
}

// CommandEventError is the type of the last event of a command's stream that broke.
const CommandEventError commands.EventType = "error"

// CommandEvent is one line of a command's stream.
type CommandEvent struct {
	commands.Event
	*BlockedList        // nil unless the type is commands.EventExit
	Error        string `json:"error,omitempty"` // with CommandEventError
	Code         string `json:"code,omitempty"`  // likewise; that of an Error
}

// Network is the reply to GET /v1/sandboxes/{id}/network.
type Network struct {
	Policy  Policy    `json:"policy"`
	Waiting []Blocked `json:"waiting"` // the sandbox's open prompts
}
