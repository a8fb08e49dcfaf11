// Package sshagent stands between a sandbox and the user's ssh-agent. It lets the
// sandbox list keys and ask for signatures, and never lets it change the agent.
// It runs in the launcher, out of the sandbox's reach.
package sshagent

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"

	"golang.org/x/time/rate"
)

// MaxMessage is the longest request or reply, as in OpenSSH.
const MaxMessage = 256 << 10

// Message types of the ssh-agent protocol.
const (
	typeFailure   = 5
	typeList      = 11
	typeSign      = 13
	typeSignature = 14
	typeExtension = 27
)

// sessionBind tells the agent which server a signature is for, which keys with
// destination constraints need.
const sessionBind = "session-bind@openssh.com"

// Event is a request worth recording: one for a signature, or one that did not
// reach the agent. Its text is ours, never the sandbox's.
type Event struct {
	Request string // such as "sign"
	Key     string // the fingerprint of the key asked for
	Outcome Outcome
}

// Outcome is what became of a request.
type Outcome uint8

// The outcomes.
const (
	Forbidden   Outcome = iota // it is not one that may pass
	Suspended                  // Filter.Open said no
	Unreachable                // the agent is not there
	Declined                   // by the agent
	Done
)

// Filter serves one sandbox. Every field is required.
type Filter struct {
	Socket string      // the agent's
	Open   func() bool // whether anything may pass now
	Report func(Event)
	Pace   *rate.Limiter // delays requests, so that a sandbox cannot flood the agent or the log
}

// Serve answers client's requests until either side or ctx ends, and closes client.
// Each client gets its own connection to the agent, since a session is bound to one.
func (f *Filter) Serve(ctx context.Context, client io.ReadWriteCloser) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	context.AfterFunc(ctx, func() { _ = client.Close() })
	c := conversation{Filter: f}
	for {
		request, err := readMessage(client)
		if err != nil || f.Pace.Wait(ctx) != nil {
			return
		}
		event := describe(request)
		var reply []byte
		reply, event.Outcome = c.answer(ctx, request)
		if request[0] == typeSign || event.Outcome < Declined {
			f.Report(event)
		}
		if writeMessage(client, reply) != nil || event.Outcome == Unreachable {
			return
		}
	}
}

type conversation struct {
	*Filter
	agent net.Conn // nil until a request may pass
}

func (c *conversation) answer(ctx context.Context, request []byte) ([]byte, Outcome) {
	failure := []byte{typeFailure}
	if !mayPass(request) {
		return failure, Forbidden
	} else if !c.Open() {
		return failure, Suspended
	}
	switch reply, err := c.ask(ctx, request); {
	case err != nil:
		return failure, Unreachable
	case !c.Open(): // a person may have taken long to confirm it
		return failure, Suspended
	case request[0] == typeSign && reply[0] != typeSignature:
		return reply, Declined
	default:
		return reply, Done
	}
}

func (c *conversation) ask(ctx context.Context, request []byte) ([]byte, error) {
	if c.agent == nil {
		agent, err := new(net.Dialer).DialContext(ctx, "unix", c.Socket)
		if err != nil {
			return nil, err
		}
		context.AfterFunc(ctx, func() { _ = agent.Close() })
		c.agent = agent
	}
	if err := writeMessage(c.agent, request); err != nil {
		return nil, err
	}
	return readMessage(c.agent)
}

func mayPass(request []byte) bool {
	return request[0] == typeList || request[0] == typeSign || request[0] == typeExtension && string(firstField(request)) == sessionBind
}

var requestNames = map[byte]string{
	typeList: "list", typeSign: "sign", typeExtension: "extension",
	17: "add", 20: "add", 25: "add", 26: "add", 9: "remove", 18: "remove", 19: "remove", 21: "remove", 22: "lock", 23: "unlock",
}

func describe(request []byte) Event {
	e := Event{Request: requestNames[request[0]]}
	if e.Request == "" {
		e.Request = fmt.Sprintf("type %d", request[0])
	}
	if request[0] == typeSign {
		sum := sha256.Sum256(firstField(request))
		e.Key = "SHA256:" + base64.RawStdEncoding.EncodeToString(sum[:])
	}
	return e
}

// firstField returns the string that follows a message's type, or nil if there is none.
func firstField(message []byte) []byte {
	field, _ := readMessage(bytes.NewReader(message[1:])) // a string is framed as a message is
	return field
}

// readMessage returns a message that is not empty.
func readMessage(r io.Reader) ([]byte, error) {
	var size uint32
	if err := binary.Read(r, binary.BigEndian, &size); err != nil {
		return nil, err
	}
	if size == 0 || size > MaxMessage {
		return nil, errors.New("the message is empty or too long")
	}
	message := make([]byte, size)
	if _, err := io.ReadFull(r, message); err != nil {
		return nil, err
	}
	return message, nil
}

func writeMessage(w io.Writer, message []byte) error {
	_, err := w.Write(append(binary.BigEndian.AppendUint32(nil, uint32(len(message))), message...))
	return err
}
