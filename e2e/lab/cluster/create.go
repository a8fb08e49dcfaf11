//go:build linux

package cluster

import (
	"testing"

	"sallyport/e2e/lab"
)

// Create makes an object of the core group, without the time that kubectl takes to start.
func Create(t testing.TB, namespace, resource string, manifest map[string]any) {
	t.Helper()
	lab.Check(t, current(t).api.ensure(in(namespace, resource), manifest))
}
