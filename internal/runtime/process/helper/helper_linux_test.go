package helper

import (
	"bytes"
	"net/netip"
	"os"
	"path/filepath"
	"testing"
)

// Nothing here is dialled.
func TestClosedAddresses(t *testing.T) {
	local := func(a netip.Addr) bool { return a.String() == "10.0.0.1" || a.String() == "11.0.0.1" }
	for dst, want := range map[string]bool{
		"127.0.0.1:80": true, "127.9.9.9:80": true, "[::1]:80": true, "[::ffff:127.0.0.1]:80": true, "0.0.0.0:80": true, "[::]:80": true,
		"198.19.255.254:15002": true,
		"10.0.0.1:7600":        true, "[::ffff:10.0.0.1]:7600": true, "10.0.0.1:80": false, "10.0.0.2:7600": false,
		"11.0.0.1:443": true, "11.0.0.2:443": false, "11.0.0.2:7600": false,
	} {
		if got := isForbidden(netip.MustParseAddrPort(dst), []uint16{7600}, local); got != want {
			t.Errorf("closed(%s) = %v", dst, got)
		}
	}
}

func TestOutputIsBoundedAndKeepsItsEnd(t *testing.T) {
	path := filepath.Join(t.TempDir(), "log")
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	var all []byte
	w := &tail{file: file}
	for i := range 200 {
		chunk := bytes.Repeat([]byte{byte(i)}, keptOutput)
		all = append(all, chunk...)
		_, _ = w.Write(chunk)
		if kept, _ := os.ReadFile(path); len(kept) > maxOutput+keptOutput || len(kept) < min(len(all), 2*keptOutput) || !bytes.HasSuffix(all, kept) {
			t.Fatalf("after %d bytes the file holds %d, or not the last ones", len(all), len(kept))
		}
	}
}
