package link

import (
	"encoding/binary"
	"slices"

	"golang.org/x/sys/unix"
)

// The sizes of headers, without options.
const (
	virtioHeader   = 10
	ethernetHeader = 14
	ipHeader       = 20
	tcpHeader      = 20

	// refusalInput is as much of a frame as a keeper reads.
	refusalInput = virtioHeader + ethernetHeader + ipHeader + tcpHeader
)

// TCP's flags.
const (
	tcpRST = 0x04
	tcpACK = 0x10
)

var network = binary.BigEndian

// refusal returns the frame with which a host that serves nothing would answer the start of
// this one: a reset for TCP, and "port unreachable" for UDP and ping. It is nil for all else.
func refusal(frame []byte) []byte {
	const ipv4NoOptions, fragmentOffset, quoted, echoRequest = 0x45, 0x1fff, 8, 8
	if len(frame) < virtioHeader+ethernetHeader+ipHeader+quoted {
		return nil
	}
	ethernet, packet := frame[virtioHeader:], frame[virtioHeader+ethernetHeader:]
	if network.Uint16(ethernet[12:]) != unix.ETH_P_IP || packet[0] != ipv4NoOptions || network.Uint16(packet[6:])&fragmentOffset != 0 {
		return nil
	}
	protocol, payload := packet[9], packet[ipHeader:]
	addresses := slices.Concat(packet[16:20], packet[12:16]) // of the reply

	var reply []byte
	switch {
	case protocol == unix.IPPROTO_TCP && len(payload) >= tcpHeader && payload[13]&tcpRST == 0:
		reply = reset(payload)
		network.PutUint16(reply[16:], checksum(slices.Concat(addresses, []byte{0, protocol, 0, tcpHeader}, reply)))
	case protocol == unix.IPPROTO_UDP, protocol == unix.IPPROTO_ICMP && payload[0] == echoRequest:
		const unreachable, port = 3, 3
		protocol, reply = unix.IPPROTO_ICMP, append([]byte{unreachable, port, 7: 0}, packet[:ipHeader+quoted]...)
		network.PutUint16(reply[2:], checksum(reply))
	default:
		return nil
	}

	const timeToLive = 64
	header := append([]byte{0: ipv4NoOptions, 3: byte(ipHeader + len(reply)), 8: timeToLive, 9: protocol, 11: 0}, addresses...)
	network.PutUint16(header[10:], checksum(header))
	return slices.Concat(make([]byte, virtioHeader), ethernet[6:12], ethernet[:6], ethernet[12:14], header, reply)
}

// reset returns the answer to a segment of an unknown connection (RFC 9293, 3.5.2), without its checksum.
func reset(segment []byte) []byte {
	reply := make([]byte, tcpHeader)
	copy(reply, segment[2:4])
	copy(reply[2:], segment[:2])
	reply[12], reply[13] = tcpHeader/4<<4, tcpRST
	if segment[13]&tcpACK != 0 {
		copy(reply[4:], segment[8:12])
	} else { // a SYN, which counts as one byte
		reply[13] |= tcpACK
		network.PutUint32(reply[8:], network.Uint32(segment[4:])+1)
	}
	return reply
}

// checksum is the internet checksum (RFC 1071) of an even number of bytes.
func checksum(data []byte) uint16 {
	var sum uint32
	for word := range slices.Chunk(data, 2) {
		sum += uint32(network.Uint16(word))
	}
	for sum > 0xffff {
		sum = sum>>16 + sum&0xffff
	}
	return ^uint16(sum)
}
