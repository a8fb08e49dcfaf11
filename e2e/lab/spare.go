package lab

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// SpareHome makes a SALLYPORT_HOME for use by hand, and returns the variables that select
// it and its config. It goes when the lab closes, with its daemon and sandboxes.
func (l *Lab) SpareHome() (env []string, config []byte, err error) {
	path := filepath.Join(l.dir, "spare", homeName)
	settings := l.settings(Prefix + "spare")
	if l.kind == ownEngine {
		// This home's daemon runs outside the namespaces, where the process runtime would have
		// the real network. Naming the default uplink makes the launcher refuse that runtime.
		settings["sandbox.network.uplink"] = "sallyport-uplink"
	}
	if config, err = settings.yaml(); err != nil {
		return nil, nil, err
	}
	err = errors.Join(os.MkdirAll(path, 0o700), os.WriteFile(filepath.Join(path, "config.yaml"), config, 0o600))
	if l.flavour.Rootless || l.kind == onPlatform {
		err = errors.Join(err, give(filepath.Dir(path)))
	}
	return []string{"SALLYPORT_HOME=" + path, "DOCKER_HOST=unix://" + l.socket}, config, err
}

// WriteEntrance writes a script that runs a command, or else a shell, inside a lab of root's. That
// runs as the lab's user, in the SpareHome, with dir on its PATH and with further KEY=VALUE pairs.
func (l *Lab) WriteEntrance(dir string, env ...string) (path string, err error) {
	pid, err := os.ReadFile(filepath.Join(l.dir, "pid")) // see cmd/machine
	if err != nil {
		return "", err
	}
	path, scratch := filepath.Join(l.dir, "enter"), filepath.Join(l.dir, "spare")
	script := fmt.Sprintf(`#!/bin/sh
[ $# -gt 0 ] || set -- bash
exec nsenter --target %s --mount --net --pid setpriv --reuid %d --regid %d --clear-groups \
	env -i -C %[4]s HOME=%[4]s SALLYPORT_HOME=%[4]s/%s TERM="$TERM" PATH=%s:%s:%s %s "$@"
`, pid, userID, userGroup, scratch, homeName, l.program(""), dir, systemPath, strings.Join(env, " "))
	return path, os.WriteFile(path, []byte(script), 0o700)
}

// SpareLauncher returns the command that runs the launcher in the SpareHome, as the engine's user.
func (l *Lab) SpareLauncher() string {
	if l.flavour.Rootless {
		return fmt.Sprintf("setpriv --reuid %d --regid %d --clear-groups env HOME=%s/spare %s", userID, userGroup, l.dir, l.Launcher())
	}
	return l.Launcher()
}
