package firstrun

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"sallyport/e2e/lab"
)

func TestMain(m *testing.M) { os.Exit(lab.Main(m)) }

// A machine is a user with a checkout, and with this machine's programs but for some.
// Its sudo and apt only note how they were called.
type machine struct {
	*lab.Home
	t              *testing.T
	checkout, path string
}

func newMachine(t *testing.T, without []string, options ...lab.Option) machine {
	t.Helper()
	lab.OwnEngine(t) // elsewhere, a sandbox with the default settings would not be inside the lab
	lab.NeedProcessRuntime(t)
	m := machine{Home: lab.NewHome(t, options...), t: t}
	m.checkout, m.path = m.Mkdir(t, "checkout"), m.Mkdir(t, "path")
	lab.Start(t, "cp", "-r", "../../Makefile", "../../scripts", "../../docker", m.checkout).Wait().OK()
	lab.Check(t, os.Symlink(filepath.Dir(lab.Program(t, "launcher")), filepath.Join(m.checkout, "bin")))
	lab.Give(t, m.checkout)

	m.fake("sudo", `echo sudo >>"$HOME/calls"; exec "$@"`)
	m.fake("apt-cache", `[ "$2" = unknown ] || echo '  Candidate: 1.0'`)
	m.fake("apt-get", `echo "apt-get $*" >>"$HOME/calls"
		for last; do :; done
		if [ "$last" = bubblewrap ]; then ln -s `+lab.Need(t, "bwrap")+` "$HOME/path"; fi`)
	for _, dir := range []string{"/usr/local/bin", "/usr/bin", "/bin"} {
		entries, _ := os.ReadDir(dir)
		for _, e := range entries {
			if !slices.Contains(without, e.Name()) {
				_ = os.Symlink(filepath.Join(dir, e.Name()), filepath.Join(m.path, e.Name())) // the first of a name stays
			}
		}
	}
	lab.Env("PATH=" + m.path)(m.Home)
	return m
}

func (m machine) fake(program, script string) {
	lab.Check(m.t, os.Chmod(m.WriteFile(m.t, "path/"+program, "#!/bin/sh\n"+script+"\n"), 0o755))
}

// calls returns what sudo and apt-get were asked.
func (m machine) calls() string {
	text, _ := os.ReadFile(filepath.Join(m.checkout, "..", "calls"))
	return string(text)
}

// makeArgs are those of `make run`, where the programs are built already.
func (m machine) makeArgs(variables ...string) []string {
	return append([]string{"-s", "-C", m.checkout, "run", "GOBUILD=:"}, variables...)
}

func (m machine) makeRun(variables ...string) lab.Result {
	m.t.Helper()
	return m.RunProgram(m.t, lab.Need(m.t, "make"), m.makeArgs(variables...)...)
}

func (m machine) makeRunOnTerminal() *lab.Process {
	m.t.Helper()
	return m.StartProgramOnTerminal(m.t, lab.Need(m.t, "make"), m.makeArgs()...)
}
