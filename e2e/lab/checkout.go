package lab

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
)

// Checkout is a git repository of a Home's user, from which the launcher is run.
type Checkout struct {
	Dir  string
	home *Home
	env  []string
}

// NewCheckout makes a repository, named as for Mkdir, with a README in its one commit.
func (h *Home) NewCheckout(t testing.TB, name string) Checkout {
	t.Helper()
	Need(t, "git")
	c := Checkout{Dir: filepath.Join(h.scratch, name), home: h}
	h.RunProgram(t, "mkdir", "-p", c.Dir).OK()
	c.Sh(t, "git init -q -b main && git config user.name Tester && git config user.email tester@example.test && "+
		"echo hello >README && git add . && git commit -qm first").OK()
	return c
}

// With returns the checkout with KEY=VALUE pairs added to the launcher's environment.
func (c Checkout) With(pairs ...string) Checkout {
	c.env = slices.Concat(c.env, pairs)
	return c
}

// In returns a folder of the checkout, to run the launcher from.
func (c Checkout) In(folder string) Checkout {
	c.Dir = filepath.Join(c.Dir, folder)
	return c
}

func (c Checkout) args(program string, args []string) []string {
	return slices.Concat([]string{"-C", c.Dir}, c.env, []string{program}, args)
}

// Sh runs a line of shell there, on this machine.
func (c Checkout) Sh(t testing.TB, line string) Result {
	t.Helper()
	return c.home.RunProgram(t, "env", c.args("sh", []string{"-c", line})...)
}

// Start is Home.Start in the checkout.
func (c Checkout) Start(t testing.TB, args ...string) *Process {
	t.Helper()
	return c.home.StartProgram(t, "env", c.args(c.home.lab.Launcher(), args)...)
}

// Run is Home.Run in the checkout.
func (c Checkout) Run(t testing.TB, args ...string) Result {
	t.Helper()
	return c.Start(t, args...).Wait()
}

// StartOnTerminal starts the launcher there, on a terminal.
func (c Checkout) StartOnTerminal(t testing.TB, args ...string) *Process {
	t.Helper()
	const rows, cols = 40, 160
	return startOnTerminal(t, c.home.asUser("env", c.args(c.home.lab.Launcher(), args)...), rows, cols)
}

// Read returns a file's content, or "" if there is none.
func (c Checkout) Read(name string) string {
	content, _ := os.ReadFile(filepath.Join(c.Dir, name))
	return string(content)
}
