package config

import (
	"testing"
	"time"
)

func TestToolSettings(t *testing.T) {
	c := mustDecode(t, `sandbox: {bash_command_timeout: 1.5, bash_output_max_chars: 0, ls_output_max_chars: 7, extra_paths: [/tmp/], exposed_ports: [3000]}`)
	wantEqual(t, c.Notes, nil)
	wantEqual(t, c.Sandbox.Tools, Tools{1500 * time.Millisecond, 0, 50_000, 7, []string{"/tmp"}, []uint16{3000}})
	for _, bad := range []Tools{{CommandTimeout: -1}, {ReadChars: -1}, {ExtraPaths: []string{"tmp"}}, {ExtraPaths: []string{"/"}}, {ExposedPorts: []uint16{0}}} {
		c.Sandbox.Tools = bad
		if c.Sandbox.Validate() == nil {
			t.Errorf("%+v is accepted", bad)
		}
	}
}
