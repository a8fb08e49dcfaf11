package fileops

import (
	"cmp"
	"context"
	"io/fs"
	"strconv"
	"sync"

	"sallyport/api/files"
	"sallyport/internal/fileerr"
	"sallyport/internal/guest/safepath"
)

// State is what lasts from one call to the next. The zero value is ready for use.
type State struct {
	// EditMu is held from reading a file to writing it back, and while a restore swaps the workspace.
	EditMu sync.Mutex
	// restoreMu lets one restore, or any number of snapshots, run. It is only ever tried, never
	// waited for, since its holder may be waiting for a client.
	restoreMu sync.RWMutex

	mu        sync.Mutex
	env       map[string]string
	ephemeral map[string]bool // resolved paths
}

// Call is one request's access to the files.
type Call struct {
	safepath.View // its Base is the workspace
	State         *State
	Context       context.Context
	// Mounts holds the resolved paths of the mounts.
	Mounts []string
	Base64 bool // return text in base64 too
}

// Empty is the result of an operation that returns nothing.
type Empty struct{}

func badRequest(format string, args ...any) error {
	return fileerr.Errorf(files.InvalidRequest, "", format, args...)
}

// parseMode refuses the set-id and sticky bits.
func parseMode(mode string, fallback fs.FileMode) (fs.FileMode, error) {
	if mode == "" {
		return fallback, nil
	}
	bits, err := strconv.ParseUint(mode, 8, 9)
	if err != nil {
		return 0, badRequest(`mode %.20q is not in octal from "0000" to "0777"`, mode)
	}
	return fs.FileMode(bits), nil
}

func resultLimit(asked, fallback int) (int, error) {
	if asked < 0 || asked > files.MaxResults {
		return 0, badRequest("max_results is 1 to %d", files.MaxResults)
	}
	return cmp.Or(asked, fallback), nil
}
