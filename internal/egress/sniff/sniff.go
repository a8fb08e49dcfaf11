// Package sniff screens a client's first bytes. Classify tells from them which protocol
// the client speaks and which name it asks for; it does no I/O and never trusts a length.
// An Opening reads those bytes, and checks the name before any of them is forwarded.
package sniff

// MaxOpening is the most that a client may send before its protocol and name are clear.
const MaxOpening = 64 << 10

// Protocol is what a client speaks.
type Protocol string

// The protocols. Raw is anything else.
const (
	Raw  Protocol = "tcp"
	TLS  Protocol = "tls"
	HTTP Protocol = "http"
	H2C  Protocol = "h2c" // HTTP/2 without TLS, as plain gRPC is
	SSH  Protocol = "ssh"
)

// Certainty says whether more bytes could change a Result.
type Certainty uint8

// The degrees of certainty. Below Settled, Protocol is what the bytes may yet
// turn out to be.
const (
	Possible Certainty = iota // probably a raw protocol
	Likely
	Partial // certainly that protocol, but the name has not arrived
	Settled
)

// Result is what some first bytes show.
type Result struct {
	Protocol  Protocol
	Certainty Certainty
	// Name is the SNI of a TLS hello, or the Host of an HTTP request if it has
	// arrived; as sent, and empty if there is none.
	Name string
	// Malformed is set for TLS whose name cannot be told.
	Malformed bool
}

var raw = Result{Protocol: Raw, Certainty: Settled}

// Classify examines everything that a client has sent so far.
//
// It recognises what lenient servers accept, not only what the standards allow:
// anything that it calls Raw is forwarded without a check of the name.
func Classify(b []byte) Result {
	switch {
	case len(b) == 0:
		return Result{Protocol: Raw}
	case b[0] >= recordChangeCipher && b[0] <= recordHeartbeat:
		return classifyTLS(b)
	}
	return classifyText(b)
}
