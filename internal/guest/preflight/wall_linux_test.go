package preflight

import (
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"sallyport/internal/link"
	"sallyport/internal/link/linktest"
)

// Each case lacks one part of a whole wall.
func TestWallIsCheckedFromInside(t *testing.T) {
	for fault, want := range map[string]string{
		"none":       "",
		"interface":  `the network interface "eth0"`,
		"link":       "made no link",
		"NET_ADMIN":  "capability number 12",
		"NET_RAW":    "capability number 13",
		"SYS_ADMIN":  "capability number 21",
		"escalation": "privilege escalation",
		"resolver":   "its own /etc/resolv.conf",
	} {
		t.Run(fault, func(t *testing.T) {
			if !linktest.Isolate(t) {
				return
			}
			check := func(err error) {
				t.Helper()
				if err != nil {
					t.Fatal(err)
				}
			}
			if fault == "interface" {
				linktest.Sh(t, "ip link add eth0 type bridge")
			}
			if fault != "link" {
				linktest.Sh(t, "ip address add "+link.Gateway.String()+" dev lo")
			}
			etc, resolver := t.TempDir(), link.ResolverFile()
			if fault == "resolver" {
				resolver += "search cluster.local\n"
			}
			check(os.WriteFile(filepath.Join(etc, "resolv.conf"), []byte(resolver), 0o644))
			check(unix.Mount(etc, "/etc", "", unix.MS_BIND, ""))

			runtime.LockOSThread() // the rest belongs to a thread
			kept := map[string][]uintptr{"NET_ADMIN": {unix.CAP_NET_ADMIN}, "NET_RAW": {unix.CAP_NET_RAW}, "SYS_ADMIN": {unix.CAP_SYS_ADMIN}}[fault]
			for capability := range uintptr(64) {
				if !slices.Contains(harmless, capability) && !slices.Contains(kept, capability) {
					_ = unix.Prctl(unix.PR_CAPBSET_DROP, capability, 0, 0, 0)
				}
			}
			if fault != "escalation" {
				check(unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0))
			} else if inherited, _ := unix.PrctlRetInt(unix.PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0); inherited == 1 {
				want = "" // nothing can unset it
			}
			err := (&Options{wall: true}).CheckWall()
			if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
				t.Errorf("got %v, want %q", err, want)
			}
		})
	}
}

func TestAgentThatIsNotTheFirstProcessIsRefused(t *testing.T) {
	if err := checkSharing(); err == nil || !strings.Contains(err.Error(), "other processes") {
		t.Errorf("got %v", err)
	}
}
