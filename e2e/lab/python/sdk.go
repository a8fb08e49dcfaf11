package python

import (
	"net"
	"testing"

	"sallyport/e2e/lab"
)

// SDKTests is the folder of the package's own tests that need a lab.
const SDKTests = "sdk/python/tests/lab/"

// NewSDKHome is NewHomeWith for SDKTests, with the hosts and the key that those expect. At the end
// of the test no sandbox may be left, and the host that they must not reach must have heard nothing.
func NewSDKHome(t *testing.T, set string, options ...lab.Option) Home {
	t.Helper()
	a, b, silent := lab.NewHost(t, "a"), lab.NewHost(t, "b"), lab.NewHost(t, "silent")
	const key = "the-key-of-the-sdk-tests"
	listener, err := net.Listen("tcp4", "127.0.0.1:0")
	lab.Check(t, err)
	address := listener.Addr().String()
	lab.Check(t, listener.Close())

	h := NewHomeWith(t, set, append(options,
		lab.Env("LAB_HOST_A="+a.Name, "LAB_HOST_B="+b.Name, "LAB_HOST_SILENT="+silent.Name, "LAB_URL=http://"+address, "LAB_KEY="+key),
		lab.Set("launcher.clients_listen", address),
		lab.Set("launcher.clients", []map[string]any{{"name": "sdk", "key": key, "templates": []string{"web"}}}),
		lab.Set("launcher.templates.web.network.allow_domains", []string{a.Name, b.Name}))...)
	t.Cleanup(func() {
		silent.WantSilence(t)
		h.WantNothingLeft(t)
	})
	return h
}
