// Package lab is the closed world of the end-to-end tests: a resolver and origins
// of its own, and helpers that run the real launcher against them. Nothing sent
// there can reach a real host.
//
// A test package calls Main from TestMain. A test then takes a Home to run the
// launcher in and a Host for each name it needs, and may run in parallel.
package lab

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// Names on the engine.
const (
	// Network is a Docker network that leads to the servers, and whose containers can reach each other.
	Network = "sallyport-lab"
	// Prefix starts the name of a lab's directory, and of every container that a Home's launcher makes.
	Prefix = "sallylab-"
	// Label marks what the lab makes itself.
	Label = "sallyport.lab"
)

// SharedVar is the variable that, set to "1", has root use the machine's engine as other users do.
const SharedVar = "SALLYPORT_LAB_SHARED"

// ErrUnavailable means that this machine, or this user, cannot hold a lab.
var ErrUnavailable = errors.New("there is no lab")

// noSocket is the engine of a lab that has none.
const noSocket = "/nonexistent/no-engine.sock"

// kind says where a lab's sandboxes run.
type kind int

const (
	ownEngine    kind = iota // on a dockerd that the lab started, in namespaces of its own
	sharedEngine             // on the user's engine, behind an internal network
	noEngine                 // in the process runtime; see MainClosed
	onPlatform               // on a Platform, in namespaces as for ownEngine
)

// Lab is an open lab.
type Lab struct {
	kind        kind
	dir         string // holds the programs, the CA and the homes
	socket      string // the engine's
	socketGroup uint32 // may use it
	image       string // the sandbox image
	dockerd     *Dockerd
	flavour     Flavour
	platform    Platform
}

// Run opens a lab, calls work in it, removes the lab and returns what work did.
// For root, it runs this program again inside new namespaces and calls work there,
// so a program does nothing before Run that it cannot do twice.
func Run(work func(*Lab) int) (status int, err error) {
	if os.Getuid() == 0 && os.Getenv(SharedVar) != "1" {
		return runOwn(nil, asOpened(work))
	}
	if os.Getenv(EngineVar) != "" {
		return 0, fmt.Errorf("%w: only root can choose its engine with %s", ErrUnavailable, EngineVar)
	}
	return runShared(asOpened(work))
}

// asOpened makes work's lab the one that the helpers for tests use.
func asOpened(work func(*Lab) int) func(*Lab) int {
	return func(l *Lab) int {
		opened, errOpen = l, nil
		return work(l)
	}
}

// hasEngine reports whether the lab's sandboxes are an engine's containers.
func (l *Lab) hasEngine() bool { return l.kind == ownEngine || l.kind == sharedEngine }

// hasMachine reports whether the lab runs under cmd/machine.
func (l *Lab) hasMachine() bool { return l.kind == ownEngine || l.kind == onPlatform }

// Launcher returns the path of the launcher that the lab built.
func (l *Lab) Launcher() string { return l.program("launcher") }

func (l *Lab) program(name string) string { return filepath.Join(l.dir, "bin", name) }

func (l *Lab) caFile() string { return filepath.Join(l.dir, "ca.pem") }

// sourceFile returns the path of one of the project's files.
func sourceFile(name string) (string, error) {
	root, err := output("go", "list", "-m", "-f", "{{.Dir}}")
	return filepath.Join(root, name), err
}

// buildScript runs one of the project's scripts that build from Debian's packages, and returns what it prints.
func buildScript(name string, args ...string) (string, error) {
	const cannotBuild = 3
	path, err := sourceFile(name)
	if err != nil {
		return "", err
	}
	out, err := exec.Command(path, args...).Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		if err = errors.New(name); exit.ExitCode() == cannotBuild {
			err = ErrUnavailable
		}
		return "", fmt.Errorf("%w: %s", err, strings.TrimSpace(string(exit.Stderr)))
	}
	return strings.TrimSpace(string(out)), err
}
