// Package agenttest runs a real agent inside a test, which can then no longer use
// os/exec to run programs. It works on Linux only.
package agenttest
