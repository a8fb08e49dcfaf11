package lab

import (
	"os"
	"path/filepath"
)

// buildPrograms builds the product and the programs that the lab runs beside it.
func (l *Lab) buildPrograms() error {
	const own = "sallyport/e2e/lab/cmd/"
	programs := []string{"sallyport/cmd/...", own + "machine", own + "servers", own + "browser", own + "fetch"}
	if l.kind == onPlatform {
		programs = append(programs, own+"node")
	}
	cache, err := os.UserCacheDir()
	if err != nil {
		return err
	}
	// Linking takes seconds, and Go skips it only for a program that is already in place. So each lab starts
	// from those of an earlier one. Failing to take or leave them costs only that time.
	earlier := filepath.Join(cache, "sallyport", "lab-programs")
	copyPrograms(earlier, l.program(""))
	if err := goBuild(l.program(""), "", programs...); err != nil {
		return err
	}
	copyPrograms(l.program(""), earlier)
	return nil
}

func goBuild(dir, linkFlags string, packages ...string) error {
	args := []string{"CGO_ENABLED=0", "go", "build", "-trimpath", "-buildvcs=false", "-ldflags", "-s -w " + linkFlags, "-o", dir + "/"}
	_, err := output("env", append(args, packages...)...)
	return err
}

// copyPrograms copies the programs in one directory to another. Each arrives whole, since labs run side by side.
func copyPrograms(from, to string) {
	const script = `mkdir -p "$2" && for f in "$1"/*; do cp "$f" "$2/.$$" && mv "$2/.$$" "$2/${f##*/}"; done`
	_, _ = output("sh", "-c", script, "sh", from, to)
}
