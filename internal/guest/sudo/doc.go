// Package sudo stands in for sudo, which no-new-privileges keeps from working.
//
// The sudo on a sandbox's PATH is the agent's program, with no privileges. It sends its standard
// files and its request to the agent, which starts the command like any other, so under the same
// filters. That gives nothing that 'exec --user root' does not. The agent listens only if the
// launcher has asked for it.
package sudo
