//go:build linux

package cluster

import (
	"fmt"
	"net"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"sallyport/e2e/lab"
)

// loopbackPorts counts those that have been given out. They lie below the ports that the kernel chooses.
var loopbackPorts atomic.Int32

// LoopbackAddress returns one that nothing else uses, on the lab's machine or on a node.
func LoopbackAddress() string { return fmt.Sprintf("127.0.0.1:%d", 15000+loopbackPorts.Add(1)) }

// ServeOnLoopbacks has handler answer at a LoopbackAddress, on the lab's machine and on every
// node. A registry there needs no TLS.
func ServeOnLoopbacks(t testing.TB, handler http.Handler) (address string) {
	t.Helper()
	current(t)
	server := &http.Server{Handler: handler, ReadHeaderTimeout: time.Minute}
	t.Cleanup(func() { _ = server.Close() })
	address = LoopbackAddress()
	serve := func() error {
		l, err := net.Listen("tcp4", address)
		if err == nil {
			go func() { _ = server.Serve(l) }()
		}
		return err
	}
	lab.Check(t, serve())
	for _, n := range Nodes {
		lab.Check(t, inNetwork(fmt.Sprintf("/proc/%d/ns/net", n.pid), serve))
	}
	return address
}
