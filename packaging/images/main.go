// Command images writes the proxy's and the launcher's images as tar files, for `make dist`.
package main

import (
	"errors"
	"fmt"
	"os"

	"sallyport/internal/image"
	"sallyport/internal/image/release"
	"sallyport/internal/runtime"
)

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "images:", err)
		os.Exit(1)
	}
}

func run(args []string) error {
	if len(args) != 4 {
		return errors.New("usage: images VERSION ARCH BIN_DIR OUT_DIR")
	}
	bundles := runtime.RootBundles
	if chosen := os.Getenv("SSL_CERT_FILE"); chosen != "" {
		bundles = []string{chosen}
	}
	build := release.Build{Version: args[0], Arch: args[1], BinDir: args[2], Roots: image.ReadRoots(bundles)}
	if build.Roots == nil {
		return fmt.Errorf("found no root certificates in %q; set SSL_CERT_FILE to a PEM bundle", bundles)
	}
	if _, err := build.WriteProxy(args[3]); err != nil {
		return err
	}
	_, err := build.WriteLauncher(args[3])
	return err
}
