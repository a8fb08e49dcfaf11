package api

import (
	"encoding/json"
	"fmt"
	"time"
)

// EventType says what happened, and so which type an event's Body has.
type EventType string

// The events of the websocket /v1/events and of a sandbox's own stream, each with the type
// of its Body. The present state comes first, and ends with EventReady.
const (
	EventPrompt         EventType = "prompt"          // Prompt, when it is raised or changes
	EventPromptClosed   EventType = "prompt_closed"   // ClosedPrompt
	EventAnswers        EventType = "answers"         // AnswerList, whenever it changes
	EventSandbox        EventType = "sandbox"         // Sandbox, when its state or policy changes
	EventSandboxRemoved EventType = "sandbox_removed" // RemovedSandbox
	EventGrants         EventType = "grants"          // GrantList, with every grant
	EventConnections    EventType = "connections"     // ConnectionList
	EventRecord         EventType = "record"          // Record; a slow reader may miss some
	EventReady          EventType = "ready"           // Clock
	EventPing           EventType = "ping"            // Clock, every 20 seconds
	EventResult         EventType = "result"          // AnswerResult
)

// Event is one message from the daemon. Its JSON is the object of its Body, with "type"
// as one more field. An event of an unknown type has all its JSON as a json.RawMessage.
type Event struct {
	Type EventType
	Body any
}

// RemovedSandbox names a sandbox that no longer exists.
type RemovedSandbox struct {
	ID string `json:"id"`
	// Reason, in the sandbox's own stream, is that of the removal's record, such as "expired".
	Reason string `json:"reason,omitempty"`
}

// Clock has the daemon's time, against which deadlines are measured.
type Clock struct {
	Now time.Time `json:"now"`
}

// AnswerMessage answers a prompt over the websocket.
type AnswerMessage struct {
	Type string `json:"type"` // always "answer"
	ID   string `json:"id"`   // the prompt's
	Answer
}

// AnswerResult is the reply to an AnswerMessage, or part of a GroupResult.
type AnswerResult struct {
	ID    string `json:"id"`
	Error string `json:"error,omitempty"` // set if the answer was not taken
	Code  string `json:"code,omitempty"`  // as in an Error
}

// MarshalJSON implements json.Marshaler.
func (e Event) MarshalJSON() ([]byte, error) {
	if raw, ok := e.Body.(json.RawMessage); ok {
		return raw, nil
	}
	body, err := json.Marshal(e.Body)
	if err != nil {
		return nil, err
	}
	if e.Body == nil || string(body) == "{}" {
		return fmt.Appendf(nil, `{"type":%q}`, e.Type), nil
	}
	return fmt.Appendf(nil, `{"type":%q,%s`, e.Type, body[1:]), nil
}

// UnmarshalJSON implements json.Unmarshaler.
func (e *Event) UnmarshalJSON(data []byte) error {
	head, err := decodeAs[struct{ Type EventType }](data)
	if err != nil {
		return err
	}
	e.Type = head.Type
	switch e.Type {
	case EventPrompt:
		e.Body, err = decodeAs[Prompt](data)
	case EventPromptClosed:
		e.Body, err = decodeAs[ClosedPrompt](data)
	case EventAnswers:
		e.Body, err = decodeAs[AnswerList](data)
	case EventSandbox:
		e.Body, err = decodeAs[Sandbox](data)
	case EventSandboxRemoved:
		e.Body, err = decodeAs[RemovedSandbox](data)
	case EventGrants:
		e.Body, err = decodeAs[GrantList](data)
	case EventConnections:
		e.Body, err = decodeAs[ConnectionList](data)
	case EventRecord:
		e.Body, err = decodeAs[Record](data)
	case EventReady, EventPing:
		e.Body, err = decodeAs[Clock](data)
	case EventResult:
		e.Body, err = decodeAs[AnswerResult](data)
	default:
		e.Body, err = decodeAs[json.RawMessage](data)
	}
	return err
}

func decodeAs[T any](data []byte) (value T, err error) {
	err = json.Unmarshal(data, &value)
	return value, err
}
