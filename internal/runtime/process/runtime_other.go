//go:build !linux

package process

import (
	"context"
	"errors"

	"sallyport/internal/runtime"
)

var errNotLinux = errors.New("the process runtime needs Linux; use --runtime docker")

// New returns an error, since only Linux has this runtime.
func New(Options) (runtime.Runtime, error) { return nil, errNotLinux }

// Check returns the same error.
func Check(context.Context, Options) ([]Unmet, error) { return nil, errNotLinux }
