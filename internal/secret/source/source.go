// Package source gets a secret's value from its file or its command, on this machine.
// No error holds any part of what was read.
package source

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"sync"
	"syscall"

	"sallyport/internal/runtime"
	"sallyport/internal/secret"
)

// maxRead leaves room for white space around the longest value.
const maxRead = secret.MaxValue + 1024

// A Fetcher gets values. Its zero value runs commands with no terminal, every time.
type Fetcher struct {
	// Terminal, unless nil, is where a command may ask for a password, and gets its stderr.
	Terminal *os.File
	// Remember has a command's outcome used again for a while, for callers that others can drive.
	Remember bool

	mu       sync.Mutex
	outcomes map[string]outcome // by command
}

// Fill returns a copy of secrets in which each that has a source and no value has been
// given one, if that was possible. reach is what the sandbox can see or change of this machine.
func (f *Fetcher) Fill(ctx context.Context, secrets []secret.Secret, reach []runtime.Mount) ([]secret.Secret, error) {
	filled := slices.Clone(secrets)
	var errs []error
	for i, s := range filled {
		if !s.HasSource() || !s.Value.IsZero() {
			continue
		}
		var err error
		if filled[i].Value, err = f.fetch(ctx, s, reach); err != nil {
			errs = append(errs, fmt.Errorf("the secret %s: %w", s.Env, err))
		}
	}
	return filled, errors.Join(errs...)
}

func (f *Fetcher) fetch(ctx context.Context, s secret.Secret, reach []runtime.Mount) (secret.Value, error) {
	if s.File != "" {
		if err := checkFile(s.File, reach); err != nil {
			return secret.Value{}, err
		}
		return readFile(s.File)
	}
	c := newCommand(s.Command, reach)
	if err := c.check(); err != nil {
		return secret.Value{}, err
	}
	if f.Remember {
		return f.runOrRecall(ctx, c)
	}
	return c.run(ctx, f.Terminal)
}

func readFile(path string) (secret.Value, error) {
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0) // else a pipe would block
	if err != nil {
		return secret.Value{}, fmt.Errorf("cannot read its file: %w", err)
	}
	defer file.Close()
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
		return secret.Value{}, fmt.Errorf("%s is not a plain file; name one, or use command", path)
	}
	data, err := io.ReadAll(io.LimitReader(file, maxRead+1))
	if err != nil {
		return secret.Value{}, fmt.Errorf("cannot read its file: %w", err)
	}
	return parse(data, "in "+path)
}

func parse(data []byte, where string) (secret.Value, error) {
	text := string(data)
	if len(data) <= maxRead { // else it was cut, and must fail as too long
		text = strings.TrimSpace(strings.TrimPrefix(text, "\ufeff"))
	}
	value, err := secret.NewValue(text)
	if err != nil {
		return value, fmt.Errorf("%s, %w", where, err)
	}
	return value, nil
}
