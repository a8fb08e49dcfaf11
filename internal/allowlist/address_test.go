package allowlist

import (
	"math/rand/v2"
	"net/netip"
	"strings"
	"testing"
)

func TestClassify(t *testing.T) {
	for want, addrs := range map[Class]string{
		Public: `1.1.1.1 9.255.255.255 11.0.0.0 100.63.255.255 100.128.0.0 172.15.255.255 172.32.0.0 198.17.255.255
			198.20.0.0 2606:4700::1111 ::ffff:1.1.1.1 64:ff9b::101:101 2002:101:101::`,
		Private: `10.0.0.1 100.64.0.1 172.31.255.255 192.168.0.1 192.0.0.8 192.0.2.1 198.18.0.1 198.19.255.255 203.0.113.1
			240.0.0.1 ::ffff:10.0.0.1 64:ff9b::a00:1 64:ff9b:1::1 2002:a00:1:: 2001:0:4136:e378:8000:63bf:3fff:fdd2
			::10.0.0.1 ::ffff:0:10.0.0.1 fc00::1 fd00::1%eth0 fec0::1 2001:db8::1 100::1`,
		Loopback: `127.0.0.1 127.255.255.254 ::1 ::1%lo ::ffff:127.0.0.1 64:ff9b::7f00:1 2002:7f00:1::`,
		LinkLocal: `169.254.169.254 fe80::1 fe80::1%eth0 ::ffff:169.254.169.254 64:ff9b::a9fe:a9fe 2002:a9fe:a9fe::
			100.100.100.200 168.63.129.16 192.0.0.192 fd00:ec2::254`,
		Unusable: `0.0.0.0 0.1.2.3 :: ::ffff:0.0.0.0 64:ff9b:: 224.0.0.1 255.255.255.255 ff02::1`,
	} {
		for addr := range strings.FieldsSeq(addrs) {
			if got := Classify(netip.MustParseAddr(addr)); got != want {
				t.Errorf("Classify(%s) = %s, want %s", addr, got, want)
			}
		}
	}
	if got := Classify(netip.Addr{}); got != Unusable {
		t.Errorf("the zero address is %s", got)
	}
}

// A rootless engine, or one in a virtual machine, shows its host at an address of its own choice.
func TestTheHostBehindAnEngineIsNotPublic(t *testing.T) {
	for engine, addr := range map[string]string{
		"slirp4netns": "10.0.2.2", "slirp4netns, IPv6": "fd00::2", "pasta": "169.254.1.2", "podman machine": "192.168.127.254", "Docker Desktop": "192.168.65.254",
	} {
		if Classify(netip.MustParseAddr(addr)) == Public {
			t.Errorf("%s's %s would be dialled", engine, addr)
		}
	}
}

func TestEmbeddedIPv4IsJudgedAsIPv4(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	for range 20_000 {
		a, b, c, d := byte(r.Uint32()), byte(r.Uint32()), byte(r.Uint32()), byte(r.Uint32())
		plain := netip.AddrFrom4([4]byte{a, b, c, d})
		class := Classify(plain)
		if class == Public && (plain.IsPrivate() || !plain.IsGlobalUnicast()) {
			t.Fatalf("%s is public here but not to net/netip", plain)
		}
		for _, raw := range [][16]byte{
			plain.As16(),
			{1: 0x64, 0xff, 0x9b, 12: a, b, c, d},
			{0x20, 0x02, a, b, c, d, 15: 1},
		} {
			if wrapped := netip.AddrFrom16(raw); Classify(wrapped) != class {
				t.Fatalf("%s is %s, but %s is %s", plain, class, wrapped, Classify(wrapped))
			}
		}
	}
}

func TestParseRange(t *testing.T) {
	for input, want := range map[string]string{
		" 10.1.0.0/16 ": "10.1.0.0/16", "10.1.0.5": "10.1.0.5/32", "::ffff:10.1.0.5": "10.1.0.5/32", "FD00::/8": "fd00::/8",
	} {
		if got, err := ParseRange(input); err != nil || got.String() != want {
			t.Errorf("ParseRange(%q) = %s, %v; want %s", input, got, err, want)
		}
	}
	for input, want := range map[string]string{
		"10.1.0.5/16":         `write "10.1.0.0/16" for the range or "10.1.0.5"`,
		"10.1":                "not an address",
		"010.1.0.0/16":        "not an address",
		"fe80::1%eth0":        "not an address",
		"::ffff:10.0.0.0/104": "not an address",
	} {
		_, err := ParseRange(input)
		wantError(t, input, err, want)
	}
}

var addressRuleSpellings = map[string]string{
	"10.1.0.5:5432":    "10.1.0.5:5432",
	"10.1.0.5/32:5432": "10.1.0.5:5432",
	"10.1.0.0/24:443":  "10.1.0.0/24:443",
	"[FD00::5]:5432":   "[fd00::5]:5432",
	"[fd00::/64]:443":  "[fd00::/64]:443",
	"[fd00::5]:80-90":  "[fd00::5]:80-90",
	"10.1.0.0/24:1-9":  "10.1.0.0/24:1-9",
}

func TestParseAddressRule(t *testing.T) {
	for input, want := range addressRuleSpellings {
		if got, err := ParseAddressRule(input); err != nil || got.String() != want {
			t.Errorf("ParseAddressRule(%q) = %s, %v; want %s", input, got, err, want)
		}
	}
	for input, want := range map[string]string{
		"10.1.0.5":     "needs an address and a port",
		"10.1.0.5:0":   "needs an address and a port",
		"fd00::5:5432": "needs an address and a port",
		"db.test:5432": "not an address",
	} {
		_, err := ParseAddressRule(input)
		wantError(t, input, err, want)
	}
}
