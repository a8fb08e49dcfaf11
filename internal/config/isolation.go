package config

import (
	"cmp"
	"strings"
)

// The values of the key isolation.
const (
	IsolationContainer = "container" // on the machine's kernel
	IsolationGVisor    = "gvisor"
)

var (
	isolationName = oneOf(IsolationContainer, IsolationGVisor)
	// isolationChoice stores the default as "".
	isolationChoice = parsed(parseIsolation).withWords(isolationName.words...).checkedBy(isolationName.check).orStoredZero().
			shownAs(func(name string) any { return cmp.Or(name, IsolationContainer) })
)

func parseIsolation(s string) (string, error) {
	name := strings.ToLower(s)
	if name == "" || name == IsolationContainer {
		return "", nil
	}
	return isolationName.parse(name)
}

// IsolationName is Isolation with its default filled in.
func (s Sandbox) IsolationName() string { return cmp.Or(s.Isolation, IsolationContainer) }

func (s Sandbox) checkDocker() error {
	return require(!s.Docker || s.Isolation == IsolationGVisor,
		"sandbox.docker: an engine needs every capability, which on the machine's own kernel would let the sandbox out; "+
			`add --isolation gvisor, or "isolation: gvisor", where they are gVisor's`)
}
