package link

import (
	"bytes"
	"encoding/hex"
	"strings"
	"testing"
)

// frameOf puts an IPv4 packet from the sandbox, given in hex, into a frame.
func frameOf(t testing.TB, packet string) []byte {
	frame, err := hex.DecodeString(strings.ReplaceAll("00000000000000000000 020000000001 020000000002 0800"+packet, " ", ""))
	if err != nil {
		t.Fatal(err)
	}
	return frame
}

const (
	sandboxToPeer = "c613fffe c633640a"
	synPacket     = "4500 0028 0000 4000 4006 0000" + sandboxToPeer + "9c40 01bb ffffffff 00000000 5002 ffff 0000 0000"
	ackPacket     = "4500 0028 0000 4000 4006 0000" + sandboxToPeer + "9c40 01bb 00000007 00000009 5010 ffff 0000 0000"
	udpPacket     = "4500 001c 0000 4000 4011 0000" + sandboxToPeer + "9c40 0035 0008 0000"
)

func TestRefusal(t *testing.T) {
	for name, c := range map[string]struct{ packet, want string }{
		"a new connection": {synPacket, "01bb 9c40 00000000 00000000 5014 0000"},
		"an old one":       {ackPacket, "01bb 9c40 00000009 00000000 5004 0000"},
		"a datagram":       {udpPacket, "0303"},
		"a ping":           {"4500 001c 0000 4000 4001 0000" + sandboxToPeer + "0800 0000 0001 0001", "0303"},
		"an ICMP error":    {"4500 001c 0000 4000 4001 0000" + sandboxToPeer + "0303 0000 0000 0000", ""},
		"a reset":          {strings.Replace(ackPacket, "5010", "5014", 1), ""},
		"a later fragment": {strings.Replace(udpPacket, "4000", "00b9", 1), ""},
		"half a segment":   {synPacket[:len(synPacket)-15], ""},
	} {
		var got string
		if reply := refusal(frameOf(t, c.packet)); reply != nil {
			got = hex.EncodeToString(reply[virtioHeader+ethernetHeader+ipHeader:])
		}
		if want := strings.ReplaceAll(c.want, " ", ""); !strings.HasPrefix(got, want) || (got == "") != (want == "") {
			t.Errorf("%s: got %q, want %q at its start", name, got, want)
		}
	}
}

// Whatever it is given, a refusal is a whole packet that goes back to the sender.
func FuzzRefusal(f *testing.F) {
	for _, packet := range []string{synPacket, ackPacket, udpPacket} {
		f.Add(frameOf(f, packet))
	}
	f.Fuzz(func(t *testing.T, frame []byte) {
		reply := refusal(frame)
		if reply == nil {
			return
		}
		sent, packet := frame[virtioHeader+ethernetHeader:], reply[virtioHeader+ethernetHeader:]
		summed := packet[ipHeader:]
		if packet[9] == 6 {
			summed = bytes.Join([][]byte{packet[12:20], {0, 6, 0, tcpHeader}, summed}, nil)
		}
		if int(network.Uint16(packet[2:])) != len(packet) || !bytes.Equal(packet[16:20], sent[12:16]) || checksum(packet[:ipHeader]) != 0 || checksum(summed) != 0 {
			t.Errorf("%x is answered with %x", frame, reply)
		}
	})
}
