//go:build linux

package main

import "testing"

func TestServeTakesOnlyStaticPresets(t *testing.T) {
	p := start(t, "127.0.0.1:0")
	p.reload("presets: [pypi]", "reloaded")
	p.connect("pypi.org:443").WantReply(403, "loopback") // allowed, so the test's resolver was asked
	p.wantRecord("deny private_address")
	p.connect("other.test:443").WantReply(403, "allowlist")
	p.wantRecord("deny not_listed")
	p.reload("presets: [npm]", "the preset npm is read from a sandbox's image")
}
