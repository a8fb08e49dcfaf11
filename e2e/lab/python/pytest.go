package python

import (
	"encoding/xml"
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
func (h Home) Pytest(t *testing.T, path string, args ...string) (tally Tally) {
	t.Helper()
	dir := h.Mkdir(t, lab.Unique("pytest"))
	report := filepath.Join(dir, "report.xml")
	// Plugins are named, since the frameworks bring slow ones, and one that takes sockets away.
	r := h.StartProgram(t, "env", slices.Concat([]string{
		"PYTEST_DISABLE_PLUGIN_AUTOLOAD=1", "PYTEST_ADDOPTS=" + os.Getenv("PYTEST_ADDOPTS"), h.Python, "-m", "pytest", "-q",
		"-p", "pytest_asyncio.plugin", "-p", "pytest_timeout", "-p", "no:cacheprovider", "-c", Source(t, "sdk/python/pyproject.toml"),
		"--basetemp", filepath.Join(dir, "tmp"), "--junitxml", report, "-o", "junit_logging=out-err", Source(t, path),
	}, args)...).Within(15 * time.Minute).Wait()

	var suite struct {
		Cases []testCase `xml:"testsuite>testcase"`
	}
	text, err := os.ReadFile(report)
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
