package config

import (
	"net"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"sallyport/internal/allowlist"
)

// parseRetention refuses a bare number, which could be seconds or days.
func parseRetention(s string) (time.Duration, error) {
	if _, err := parseFloat(s); err == nil {
		return 0, strconv.ErrSyntax
	}
	return parseDuration(s)
}

// parseListen insists on a host, so that every interface is never bound by omission.
func parseListen(s string) (string, error) {
	const advice = hint(`write HOST:PORT, like 127.0.0.1:7600 or "[::1]:7600"; port 0 picks a free one`)
	host, portText, err := net.SplitHostPort(s)
	if err != nil {
		return "", advice
	}
	port, err := strconv.ParseUint(portText, 10, 16)
	if err != nil {
		return "", advice
	}
	if addr, err := netip.ParseAddr(host); err == nil {
		return netip.AddrPortFrom(addr, uint16(port)).String(), nil
	}
	name, err := allowlist.ParseHost(host)
	if err != nil {
		return "", advice
	}
	return net.JoinHostPort(name.String(), strconv.FormatUint(port, 10)), nil
}

func parseListenerName(s string) (string, error) {
	name, err := allowlist.ParseHost(s)
	if err != nil {
		return "", hint("write a host name with no scheme, port or wildcard, like sallyport.tools.svc")
	}
	return name.String(), nil
}

// parsePublicURL returns scheme://host[:port] in lower case, with no trailing slash.
func parsePublicURL(s string) (string, error) {
	u, ok := parseHTTPURL(s)
	if !ok || !isOrigin(u) || u.User != nil {
		return "", hint("write an http or https URL with no path or credentials, like https://sandboxes.example.com")
	}
	return (&url.URL{Scheme: u.Scheme, Host: strings.ToLower(u.Host)}).String(), nil
}

func checkNotifyURL(s string) error {
	_, ok := parseHTTPURL(s)
	return require(ok, "write an http or https URL, like https://ntfy.example.com/me")
}

// isOrigin reports whether u has nothing after its host and port.
func isOrigin(u *url.URL) bool {
	return (u.Path == "" || u.Path == "/") && u.RawQuery == "" && u.Fragment == ""
}

func checkRedisURL(s string) error {
	scheme, _, _ := strings.Cut(s, "://")
	return require(slices.Contains([]string{"redis", "rediss", "unix"}, scheme), "write a URL like redis://localhost:6379/0")
}

func checkKeyPrefix(s string) error {
	return require(s != "" && len(s) <= 200 && checkKey(s) == nil, "write up to 200 characters with no spaces, like sallyport")
}
