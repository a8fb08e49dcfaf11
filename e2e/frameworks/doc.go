// Package frameworks tests the Python SDK, its wheel, and the real frameworks and clients
// that drive sandboxes, in the lab. `make test-frameworks` runs it.
package frameworks
