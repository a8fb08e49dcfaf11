// Package agents holds the end-to-end tests that run the real coding agents, in the lab and
// against mocks of their model APIs. "make test-agents" runs them.
package agents
