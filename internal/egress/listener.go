package egress

import (
	"context"
	"net"
)

// Listen opens a listener for the proxy, set up so that an accept costs little.
func Listen(address string) (*net.TCPListener, error) {
	config := listenConfig()
	config.SetMultipathTCP(false) // it slows every accept, and hides the original destination
	l, err := config.Listen(context.Background(), "tcp", address)
	if err != nil {
		return nil, err
	}
	return l.(*net.TCPListener), nil
}
