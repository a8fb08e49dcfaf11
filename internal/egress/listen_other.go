//go:build !linux

package egress

import "net"

func listenConfig() net.ListenConfig { return net.ListenConfig{} }
