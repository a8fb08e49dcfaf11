// Command testreport sums up the output of any number of runs of `go test -json`:
//
//	testreport [REASON...]
//
// It prints each package's result and each failure's output, then why tests were skipped,
// and last a count. A REASON names something more that was left out. It fails if a test
// did, if none passed, or if CI is "true" and anything was skipped.
package main

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
)

func main() {
	if !summarize(os.Stdin, os.Stdout, os.Args[1:], os.Getenv("CI") == "true") {
		os.Exit(1)
	}
}

// test names a test, or with no name its package.
type test struct{ Package, Test string }

type event struct {
	test
	Action, Output string
	Elapsed        float64
}

type report struct {
	out                     io.Writer
	output                  map[test][]string // of what has not ended
	skips                   map[string][]string
	running, failedPackages map[string]bool
	passed, failed, skipped int
}

func summarize(in io.Reader, out io.Writer, leftOut []string, noSkips bool) (ok bool) {
	r := &report{out: out, output: map[test][]string{}, skips: map[string][]string{}, running: map[string]bool{}, failedPackages: map[string]bool{}}
	for lines := bufio.NewReader(in); ; {
		line, err := lines.ReadBytes('\n')
		if e := (event{}); json.Unmarshal(line, &e) == nil {
			r.add(e)
		} else {
			fmt.Fprintf(out, "%s", line)
		}
		if err != nil {
			break
		}
	}
	for _, name := range slices.Sorted(maps.Keys(r.running)) { // go test was killed
		fmt.Fprintf(out, "FAIL\t%s did not finish\n", name)
		r.endPackage(event{test: test{Package: name}, Action: "fail"})
	}
	for _, reason := range leftOut {
		fmt.Fprintln(out, "SKIPPED:", reason)
		r.skipped++
	}
	for _, reason := range slices.Sorted(maps.Keys(r.skips)) {
		const named = 3
		names := r.skips[reason]
		if len(names) > named {
			names = append(names[:named], fmt.Sprintf("and %d more", len(names)-named))
		}
		fmt.Fprintf(out, "SKIPPED %s: %s\n", strings.Join(names, ", "), reason)
	}
	if noSkips && r.skipped > 0 {
		fmt.Fprintln(out, "In CI a skip is a failure.")
	}
	fmt.Fprintf(out, "%d passed, %d failed, %d skipped\n", r.passed, r.failed, r.skipped)
	return r.passed > 0 && r.failed == 0 && (r.skipped == 0 || !noSkips)
}

func (r *report) add(e event) {
	switch e.Action {
	case "start":
		r.running[e.Package] = true
	case "build-output":
		fmt.Fprint(r.out, e.Output)
	case "output":
		if !strings.HasPrefix(e.Output, "=== ") {
			r.output[e.test] = append(r.output[e.test], e.Output)
		}
	case "pass", "fail", "skip":
		if e.Test == "" {
			r.endPackage(e)
		} else {
			r.endTest(e)
		}
		delete(r.output, e.test)
	}
}

func (r *report) endTest(e event) {
	switch e.Action {
	case "pass":
		r.passed++
	case "skip":
		r.skipped++
		reason := skipReason(r.output[e.test])
		r.skips[reason] = append(r.skips[reason], e.Test)
	case "fail":
		r.failed++
		r.failedPackages[e.Package] = true
		fmt.Fprint(r.out, strings.Join(r.output[e.test], ""))
	}
}

func (r *report) endPackage(e event) {
	delete(r.running, e.Package)
	lines := r.output[e.test]
	switch {
	case e.Action == "pass" && len(lines) > 0:
		fmt.Fprint(r.out, lines[len(lines)-1])
	case e.Action == "fail":
		// A panic or a timeout leaves tests unfinished, and its trace is the output of one of them.
		for t, unfinished := range r.output {
			if t.Package == e.Package && t.Test != "" {
				fmt.Fprint(r.out, strings.Join(unfinished, ""))
				delete(r.output, t)
			}
		}
		fmt.Fprint(r.out, strings.Join(lines, ""))
		if !r.failedPackages[e.Package] {
			r.failed++
		}
	}
}

var logLine = regexp.MustCompile(`^\s+\S+\.go:\d+: (.*)`)

// skipReason returns the last thing that a test logged.
func skipReason(output []string) string {
	for _, line := range slices.Backward(output) {
		if m := logLine.FindStringSubmatch(line); m != nil {
			return m[1]
		}
	}
	return "no reason given"
}
