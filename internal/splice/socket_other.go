//go:build !linux

package splice

import "sync/atomic"

func copyConn(dst, src Conn, count *atomic.Int64) error { return copyBuffered(dst, src, count) }

// Probe reports the state of c's peer. Outside Linux it cannot tell.
func Probe(any) State { return Alive }

func unsent(Conn) int { return 0 }
