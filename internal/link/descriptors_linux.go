package link

import (
	"net"

	"golang.org/x/sys/unix"
)

// SendDescriptors passes descriptors, or none, to another process, in a message of one byte.
func SendDescriptors(conn *net.UnixConn, fds ...int) error {
	_, _, err := conn.WriteMsgUnix([]byte{0}, unix.UnixRights(fds...), nil)
	return err
}

// ReceiveDescriptors reads such a message, with room for that many.
func ReceiveDescriptors(conn *net.UnixConn, room int) ([]int, error) {
	oob := make([]byte, unix.CmsgLen(4*room))
	_, n, _, _, err := conn.ReadMsgUnix(make([]byte, 1), oob)
	if err != nil {
		return nil, err
	}
	messages, err := unix.ParseSocketControlMessage(oob[:n])
	if err != nil || len(messages) == 0 {
		return nil, err
	}
	return unix.ParseUnixRights(&messages[0])
}
