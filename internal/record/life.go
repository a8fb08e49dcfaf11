package record

import (
	"strings"

	"sallyport/api"
)

// The kinds that tell of a sandbox's life. A reader of the log gets them only if it asks.
const (
	Start   = api.RecordStart
	Command = api.RecordCommand
	Mount   = api.RecordMount
	Secret  = api.RecordSecret
	Exit    = api.RecordExit
)

// MainCommand is the reason of a command that a sandbox runs at its start.
const MainCommand = "main"

// The reasons of the settings that a life keeps.
const (
	SetLimits = "upload_limits" // its detail differs whenever they do
	SetOpen   = "open_mode"
)

// byAddress is allowlist.ReasonAddress.
const byAddress = "allow_address"

// Recipient returns who had a record's bytes. That is its host, but for a connection that was
// allowed by its address, where the sandbox can claim any name.
func Recipient(r Record) string {
	if r.Reason == byAddress && r.Address != "" {
		return r.Address
	}
	return r.Host
}

const writable, hiding = "writable", "hides "

// MountDetail returns the detail of a mount's record.
func MountDetail(canWrite bool, hidden []string) string {
	var parts []string
	if canWrite {
		parts = append(parts, writable)
	}
	if len(hidden) > 0 {
		parts = append(parts, hiding+strings.Join(hidden, ", "))
	}
	return strings.Join(parts, "; ")
}

// AccessOf returns what a mount's record says.
func AccessOf(r Record) api.Access {
	a := api.Access{Kind: api.AccessKind(r.Reason), Source: r.Rule, Path: r.Path, Detail: r.Detail}
	if a.Kind != api.AccessVariables {
		a.Detail, a.Writable = strings.CutPrefix(a.Detail, writable)
		a.Detail = strings.TrimPrefix(a.Detail, "; ")
	}
	return a
}
