package config

import (
	"cmp"
	"strconv"
	"time"
)

// Tools bounds the commands and file operations of the API and of MCP.
type Tools struct {
	// CommandTimeout ends a command that names no timeout. Zero is the agent's default.
	CommandTimeout time.Duration `json:"command_timeout,omitempty"`
	// These cut text for a model, in characters. Zero is off.
	OutputChars  int `json:"output_chars"`
	ReadChars    int `json:"read_chars"`
	ListingChars int `json:"listing_chars"`
	// ExtraPaths are open to the file operations, besides the workspace and the mounts.
	ExtraPaths []string `json:"extra_paths,omitempty"`
	// ExposedPorts, unless empty, are the only ones that can be given a host endpoint.
	ExposedPorts []uint16 `json:"exposed_ports,omitempty"`
}

var (
	defaultTools = Tools{CommandTimeout: 10 * time.Minute, OutputChars: 20_000, ReadChars: 50_000, ListingChars: 20_000}

	commandTimeoutBounds = bounds[time.Duration]{time.Millisecond, 30 * day, "write seconds, above 0 and up to 30 days, like 600 or 10m"}
	charBounds           = bounds[int]{0, 1 << 30, "write a whole number of characters, like 20000; 0 is off"}
)

func (d *decoder) toolKeys(t *Tools) keys {
	return keys{
		"bash_command_timeout":       scalar(d, &t.CommandTimeout, within(commandTimeoutBounds, parseDuration)),
		"bash_output_max_chars":      scalar(d, &t.OutputChars, within(charBounds, strconv.Atoi)),
		"read_file_output_max_chars": scalar(d, &t.ReadChars, within(charBounds, strconv.Atoi)),
		"ls_output_max_chars":        scalar(d, &t.ListingChars, within(charBounds, strconv.Atoi)),
		"extra_paths":                list(d, &t.ExtraPaths, parseContainerPath),
		"exposed_ports":              list(d, &t.ExposedPorts, parsePort),
	}
}

func (t Tools) validate() error {
	return cmp.Or(
		under("bash_command_timeout", unlessZero(t.CommandTimeout, commandTimeoutBounds.check)),
		under("bash_output_max_chars", charBounds.check(t.OutputChars)),
		under("read_file_output_max_chars", charBounds.check(t.ReadChars)),
		under("ls_output_max_chars", charBounds.check(t.ListingChars)),
		under("extra_paths", none(t.ExtraPaths, func(path string) bool {
			clean, err := parseContainerPath(path)
			return err != nil || clean != path
		})),
		under("exposed_ports", none(t.ExposedPorts, func(port uint16) bool { return port == 0 })),
	)
}

func (t Tools) redacted() block {
	return block{
		"bash_command_timeout":       t.CommandTimeout.Seconds(),
		"bash_output_max_chars":      t.OutputChars,
		"read_file_output_max_chars": t.ReadChars,
		"ls_output_max_chars":        t.ListingChars,
		"extra_paths":                append([]string{}, t.ExtraPaths...),
		"exposed_ports":              append([]uint16{}, t.ExposedPorts...),
	}
}
