package config

import (
	"net"
	"net/netip"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/docker/go-units"

	"sallyport/internal/allowlist"
)

var (
	logRetentionBounds = bounds[time.Duration]{time.Hour, 3650 * day, "write a time from 1h to 3650d, with its unit, like 30d"}
	logSizeBounds      = bounds[int64]{units.MiB, units.PiB, "write a size of at least 1m, with its unit, like 512m"}
)

func (d *decoder) launcherKeys(l *Launcher) keys {
	return keys{
		"listen":         scalar(d, &l.Listen, parseListen),
		"public_url":     scalar(d, &l.PublicURL, parsePublicURL),
		"notify_url":     scalar(d, &l.NotifyURL, checked(checkNotifyURL)),
		"log_retention":  scalar(d, &l.LogRetention, within(logRetentionBounds, parseRetention)),
		"log_max_size":   scalar(d, &l.LogMaxSize, within(logSizeBounds, parseSize)),
		"clients":        d.clients(l),
		"clients_listen": scalar(d, &l.ClientsListen, parseListen),
		"advertise_url":  scalar(d, &l.AdvertiseURL, parsePublicURL),
		"deerflow_dir":   scalar(d, &l.DeerFlowDir, d.paths.abs),
	}
}

// parseRetention refuses a bare number, which could be seconds or days.
func parseRetention(s string) (time.Duration, error) {
	if _, err := parseFloat(s); err == nil {
		return 0, logRetentionBounds.advice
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

// parsePublicURL returns scheme://host[:port] in lower case, with no trailing slash.
func parsePublicURL(s string) (string, error) {
	if s == "" {
		return "", nil
	}
	u, ok := parseHTTPURL(s)
	if !ok || !isOrigin(u) || u.User != nil {
		return "", hint("write an http or https URL with no path or credentials, like https://sandboxes.example.com")
	}
	return (&url.URL{Scheme: u.Scheme, Host: strings.ToLower(u.Host)}).String(), nil
}

func checkNotifyURL(s string) error {
	if _, ok := parseHTTPURL(s); !ok && s != "" {
		return hint("write an http or https URL, like https://ntfy.example.com/me")
	}
	return nil
}

// isOrigin reports whether u has nothing after its host and port.
func isOrigin(u *url.URL) bool {
	return (u.Path == "" || u.Path == "/") && u.RawQuery == "" && u.Fragment == ""
}
