//go:build !linux

package splice

func copyConn(dst, src Conn, meter Meter, d Direction) error {
	return copyBuffered(dst, src, meter, d)
}

// Probe reports the state of c's peer. Outside Linux it cannot tell.
func Probe(any) State { return Alive }

func unsent(Conn) int { return 0 }

func closeWrite(c Conn) { _ = c.CloseWrite() }
