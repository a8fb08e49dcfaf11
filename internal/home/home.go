// Package home locates the directory that holds one launcher's state.
package home

import (
	"fmt"
	"os"
	"path/filepath"
)

// EnvVar overrides the default location.
const EnvVar = "SALLYPORT_HOME"

// Dir is the absolute path of a home.
type Dir string

// Find returns $SALLYPORT_HOME, or else sallyport under the XDG state directory.
func Find() (Dir, error) {
	path := os.Getenv(EnvVar)
	if path == "" {
		state := os.Getenv("XDG_STATE_HOME")
		if !filepath.IsAbs(state) {
			user, err := os.UserHomeDir()
			if err != nil {
				return "", fmt.Errorf("cannot find a place for state: %w; set %s", err, EnvVar)
			}
			state = filepath.Join(user, ".local", "state")
		}
		path = filepath.Join(state, "sallyport")
	}
	abs, err := filepath.Abs(path)
	return Dir(abs), err
}

// Create makes the directory, private to the user, if it is missing.
func (d Dir) Create() error {
	if err := os.MkdirAll(string(d), 0o700); err != nil {
		return fmt.Errorf("cannot create the home: %w; set %s to a directory you can write", err, EnvVar)
	}
	return nil
}

// Config returns the path of the default config file.
func (d Dir) Config() string { return d.file("config.yaml") }

// Socket returns the path of the daemon's admin socket.
func (d Dir) Socket() string { return d.file("launcher.sock") }

// Lock returns the path of the file that the running daemon holds locked.
func (d Dir) Lock() string { return d.file("launcher.lock") }

// Log returns the path where a daemon started on demand writes its messages.
func (d Dir) Log() string { return d.file("launcher.log") }

// Database returns the path of the SQLite database.
func (d Dir) Database() string { return d.file("sallyport.db") }

// Token returns the path of the admin token.
func (d Dir) Token() string { return d.file("token") }

func (d Dir) file(name string) string { return filepath.Join(string(d), name) }
