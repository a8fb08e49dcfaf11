package config

import (
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/docker/go-units"
)

const day = 24 * time.Hour

// hint is an error that says what to write and does not repeat what was written,
// so it may be shown for a value that could be a secret.
type hint string

func (h hint) Error() string { return string(h) }

func hintf(format string, args ...any) error { return hint(fmt.Sprintf(format, args...)) }

func parseInt64(s string) (int64, error) { return strconv.ParseInt(s, 10, 64) }

func parseFloat(s string) (float64, error) { return strconv.ParseFloat(s, 64) }

func parseBool(s string) (bool, error) {
	switch strings.ToLower(s) {
	case "true", "yes", "on":
		return true, nil
	case "false", "no", "off":
		return false, nil
	}
	return false, hint("write true or false")
}

// parseSize reads bytes, or a number with a binary unit: 512m, 4GB, 4GiB, 4Gi.
func parseSize(s string) (int64, error) {
	s = strings.ToLower(s)
	if strings.HasSuffix(s, "i") {
		s += "b"
	}
	return units.RAMInBytes(s)
}

var secondsOrDays = regexp.MustCompile(`^(\d{1,9}(?:\.\d+)?)(d?)$`)

// parseDuration reads seconds, days (30d) or Go's notation (5m, 1h30m).
func parseDuration(s string) (time.Duration, error) {
	s = strings.ToLower(s)
	m := secondsOrDays.FindStringSubmatch(s)
	if m == nil {
		return time.ParseDuration(s)
	}
	if m[2] == "" {
		return time.ParseDuration(s + "s")
	}
	days, err := parseFloat(m[1])
	return time.Duration(min(days, 100_000) * float64(day)), err // capped below overflow
}

// parseHTTPURL hides url.Parse's error, which quotes the credentials.
func parseHTTPURL(s string) (*url.URL, bool) {
	u, err := url.Parse(s)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" {
		return nil, false
	}
	if u.Port() != "" {
		if _, err := parsePort(u.Port()); err != nil {
			return nil, false
		}
	}
	return u, true
}

const errPort = hint("write a port number from 1 to 65535")

func parsePort(s string) (uint16, error) {
	n, err := strconv.ParseUint(s, 10, 16)
	if err != nil || n == 0 {
		return 0, errPort
	}
	return uint16(n), nil
}

// paths makes host paths absolute.
type paths struct {
	base   string // what a relative path starts from
	lookup func(string) (string, bool)
}

func (p paths) abs(s string) (string, error) {
	switch {
	case s == "" || strings.ContainsRune(s, 0):
		return "", hint("write a path")
	case s == "~" || strings.HasPrefix(s, "~/"):
		home, ok := p.lookup("HOME")
		if !ok {
			home, _ = os.UserHomeDir() // empty on failure, which is refused below
		}
		if !filepath.IsAbs(home) {
			return "", hint("cannot expand ~ without $HOME; write the full path")
		}
		return filepath.Join(home, s[1:]), nil
	case strings.HasPrefix(s, "~"):
		return "", hint("~user is not expanded; write the full path")
	case filepath.IsAbs(s):
		return filepath.Clean(s), nil
	}
	return filepath.Join(p.base, s), nil
}
