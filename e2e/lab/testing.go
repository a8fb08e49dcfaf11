package lab

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"testing"
	"time"
)

// patience bounds every wait. It catches hangs, and is no measure of speed.
const patience = time.Minute

// What Main got from Open.
var (
	opened  *Lab
	errOpen = errors.New("TestMain has not called lab.Main")
)

// Main runs a package's tests with the lab open, and returns the exit status.
// Without an engine the tests skip, or fail if CI is "true".
func Main(m *testing.M) int {
	opened, errOpen = Open()
	if errors.Is(errOpen, ErrNoEngine) && os.Getenv("CI") != "true" {
		fmt.Fprintln(os.Stderr, "SKIPPED the end-to-end tests:", errOpen)
		return m.Run()
	}
	if errOpen != nil {
		fmt.Fprintln(os.Stderr, "lab:", errOpen)
		return 1
	}

	finish := func(status int) int {
		if err := opened.Close(); err != nil {
			fmt.Fprintln(os.Stderr, "lab:", err)
			return 1
		}
		return status
	}
	interrupted := make(chan os.Signal, 1)
	signal.Notify(interrupted, os.Interrupt, syscall.SIGTERM)
	done := make(chan int, 1)
	go func() { done <- m.Run() }()
	select {
	case status := <-done:
		return finish(status)
	case <-interrupted:
		return finish(1)
	}
}

// current returns the open lab, or skips the test.
func current(t testing.TB) *Lab {
	t.Helper()
	if errors.Is(errOpen, ErrNoEngine) {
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
