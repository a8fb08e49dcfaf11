package python

import (
	"encoding/xml"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"sallyport/e2e/lab"
)

// Tally counts the cases of a run of pytest that went as they should.
type Tally struct {
	Passed int
	// ExpectedFailures are marked xfail. They are logged, and are no subtests, so they never count as passed.
	ExpectedFailures int
}

// testCase is one in a JUnit report.
type testCase struct {
	Class    string    `xml:"classname,attr"`
	Name     string    `xml:"name,attr"`
	Failures []outcome `xml:"failure"`
	Errors   []outcome `xml:"error"`
	Skipped  *outcome  `xml:"skipped"`
	Stdout   string    `xml:"system-out"`
	Stderr   string    `xml:"system-err"`
}

type outcome struct {
	Type    string `xml:"type,attr"`
	Message string `xml:"message,attr"`
	Text    string `xml:",chardata"`
}

// Pytest runs pytest on a file or folder of the project, named from its root, and reports each case
// as a subtest. PYTEST_ADDOPTS, such as "-k name", is passed on.
func (h Home) Pytest(t *testing.T, path string, args ...string) Tally {
	t.Helper()
	dir := h.Mkdir(t, lab.Unique("pytest"))
	return count(t, dir, h.StartProgram(t, "env", append(pytest(h.Python, Source(t, "."), path, dir), args...)...))
}

// UnitTests is Pytest for tests that need no daemon and no framework, and so no lab.
func UnitTests(t *testing.T, path string) Tally {
	t.Helper()
	for _, set := range []string{"build", "tools"} {
		if err := fill(set); errors.Is(err, lab.ErrUnavailable) {
			t.Skip(err)
		} else {
			lab.Check(t, err)
		}
	}
	dir, err := os.MkdirTemp("/tmp", "pytest") // a socket's path must be short
	lab.Check(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	buildSDK(t, filepath.Join(dir, "sdk"))
	env := []string{"HOME=" + dir, "PATH=/usr/bin:/bin", "PYTHONDONTWRITEBYTECODE=1", "PYTHONPATH=" + filepath.Join(dir, "sdk") + ":" + cached["tools"]}
	return count(t, dir, lab.Start(t, "env", append(env, pytest(System, lab.SourceFile(t, "."), path, dir)...)...))
}

const reportName = "report.xml"

// pytest returns the arguments of env that run the tests at path, in the project at root, and write into dir.
func pytest(python, root, path, dir string) []string {
	return []string{
		"PYTEST_ADDOPTS=" + os.Getenv("PYTEST_ADDOPTS"),
		"PYTEST_DISABLE_PLUGIN_AUTOLOAD=1", // the frameworks bring slow plugins, and one that takes sockets away
		python, "-m", "pytest", "-q", "-p", "pytest_asyncio.plugin", "-p", "pytest_timeout", "-p", "no:cacheprovider",
		"-c", filepath.Join(root, "sdk/python/pyproject.toml"), "--basetemp", filepath.Join(dir, "tmp"),
		"--junitxml", filepath.Join(dir, reportName), "-o", "junit_logging=out-err", filepath.Join(root, path),
	}
}

// count waits for pytest, and reports the cases that it left in dir.
func count(t *testing.T, dir string, pytest *lab.Process) (tally Tally) {
	t.Helper()
	r := pytest.Within(15 * time.Minute).Wait()
	var suite struct {
		Cases []testCase `xml:"testsuite>testcase"`
	}
	text, err := os.ReadFile(filepath.Join(dir, reportName))
	if err != nil || xml.Unmarshal(text, &suite) != nil || len(suite.Cases) == 0 {
		t.Fatalf("pytest reported no case: %s", r)
	}
	for _, c := range suite.Cases {
		if c.Skipped != nil && c.Skipped.Type == "pytest.xfail" {
			t.Logf("%s failed as expected: %s", c.Name, c.Skipped.Message)
			tally.ExpectedFailures++
		} else if t.Run(c.name(), c.report) && c.Skipped == nil {
			tally.Passed++
		}
	}
	if !t.Failed() {
		r.OK()
	}
	return tally
}

// name is the case's own, after that of its class or module.
func (c testCase) name() string {
	return strings.TrimPrefix(c.Class[strings.LastIndex(c.Class, ".")+1:]+"."+c.Name, ".")
}

func (c testCase) report(t *testing.T) {
	for _, fault := range slices.Concat(c.Failures, c.Errors) {
		t.Errorf("%s\n%s", fault.Message, fault.Text)
	}
	if t.Failed() {
		t.Log(c.Stdout, c.Stderr)
	} else if c.Skipped != nil {
		t.Skip(c.Skipped.Message)
	}
}
