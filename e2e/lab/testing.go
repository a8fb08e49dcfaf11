package lab

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"
)

// patience bounds every wait. It catches hangs, and is no measure of speed.
var patience = time.Minute

// SetPatience changes that bound, for a package whose commands are long. Call it before Main.
func SetPatience(d time.Duration) { patience = d }

// The lab of this process, or why it has none.
var (
	opened  *Lab
	errOpen = errors.New("TestMain has not called lab.Main")
)

// Main runs a package's tests in a lab, and returns the exit status. If this
// machine cannot hold one the tests skip, or fail if CI is "true".
func Main(m *testing.M) int {
	status, err := Run(func(*Lab) int { return m.Run() })
	return finish(m, status, err)
}

func finish(m *testing.M, status int, err error) int {
	switch {
	case err == nil:
		return status
	case errors.Is(err, ErrUnavailable) && os.Getenv("CI") != "true":
		errOpen = err
		return m.Run()
	}
	fmt.Fprintln(os.Stderr, "lab:", err)
	return 1
}

// current returns the open lab, or skips the test.
func current(t testing.TB) *Lab {
	t.Helper()
	if errors.Is(errOpen, ErrUnavailable) {
		t.Skip(errOpen)
	}
	Check(t, errOpen)
	return opened
}

// Check ends the test if err is not nil.
func Check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Eventually waits for done to return true, and ends the test if it never does.
func Eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	if !poll(done) {
		t.Fatalf("gave up waiting for %s", what)
	}
}

func poll(done func() bool) bool {
	end := time.Now().Add(patience)
	for pause := 10 * time.Millisecond; !done(); pause = min(2*pause, 250*time.Millisecond) {
		if time.Now().After(end) {
			return false
		}
		time.Sleep(pause)
	}
	return true
}

// Unique returns stem with a random ending, fit for a host, volume or sandbox name.
func Unique(stem string) string { return stem + "-" + strings.ToLower(rand.Text()[:8]) }

// NumberFromEnv returns the number in a variable, by which a test is made larger.
func NumberFromEnv(t testing.TB, name string, otherwise int) int {
	t.Helper()
	if os.Getenv(name) == "" {
		return otherwise
	}
	n, err := strconv.Atoi(os.Getenv(name))
	if err != nil || n < 1 {
		t.Fatalf("%s must be a whole number above 0", name)
	}
	return n
}
