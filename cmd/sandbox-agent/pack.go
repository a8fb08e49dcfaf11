//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"sallyport/internal/agentproto"
	"sallyport/internal/archive"
	"sallyport/internal/pod"
)

// pack is pod.PackCommand.
func pack(path string) int {
	if _, err := os.Lstat(path); errors.Is(err, fs.ErrNotExist) {
		return pod.PackMissing
	}
	root, name, err := archive.Source(path)
	if err == nil {
		defer root.Close()
		_, err = archive.Pack(context.Background(), os.Stdout, root, name, archive.Options{})
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		return agentproto.CodeFailed
	}
	return 0
}
