package python

import (
	"net"
	"testing"

	"sallyport/e2e/lab"
)

// SDKTests runs files of sdk/python/tests/lab with a set of packages, and with a daemon and hosts of their own.
func SDKTests(t *testing.T, set string, files []string, options ...lab.Option) {
	t.Helper()
	a, b, silent := lab.NewHost(t, "a"), lab.NewHost(t, "b"), lab.NewHost(t, "silent")
	const key, dir = "the-key-of-the-sdk-tests", "sdk/python/tests/lab/"
	listener, err := net.Listen("tcp4", "127.0.0.1:0")
	lab.Check(t, err)
	address := listener.Addr().String()
	lab.Check(t, listener.Close())

	h := NewHomeWith(t, set, append(options,
		lab.Env("LAB_HOST_A="+a.Name, "LAB_HOST_B="+b.Name, "LAB_HOST_SILENT="+silent.Name, "LAB_URL=http://"+address, "LAB_KEY="+key),
		lab.Set("launcher.clients_listen", address),
		lab.Set("launcher.clients", []map[string]any{{"name": "sdk", "key": key, "templates": []string{"web"}}}),
		lab.Set("launcher.templates.web.network.allow_domains", []string{a.Name, b.Name}))...)
	var more []string
	for _, file := range files[1:] {
		more = append(more, Source(t, dir+file))
	}
	h.Pytest(t, dir+files[0], more...)
	silent.WantSilence(t)
	h.WantNothingLeft(t)
}
