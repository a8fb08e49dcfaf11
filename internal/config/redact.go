package config

import (
	"fmt"
	"net/url"
	"strings"
	"time"

	"github.com/docker/go-units"
)

// mask stands in for a value that may be a secret.
const mask = "xxxxx"

// Redacted returns c in the shape of a file, for a YAML or JSON encoder. Loading
// the result gives c again, except for what is masked: environment values, secrets,
// proxy credentials, clients' keys, redis_url, and all of notify_url but its host.
func (c *Config) Redacted() map[string]any {
	return showKeys(fileKeys(c))
}

func showKeys(keys []key) map[string]any {
	shown := map[string]any{}
	for _, k := range keys {
		if k.show == nil {
			continue
		}
		if v := k.show(); v != nil {
			shown[k.name] = v
		}
	}
	return shown
}

// showEntries never returns nil, which JSON would write as null.
func showEntries[T any](list []T, show func(T) any) []any {
	shown := make([]any, len(list))
	for i, v := range list {
		shown[i] = show(v)
	}
	return shown
}

// maskURL hides a URL's credentials, and its path and query, which is where a
// webhook keeps its token.
func maskURL(s string) any {
	u, ok := parseHTTPURL(s)
	if !ok {
		return mask
	}
	shown := url.URL{Scheme: u.Scheme, Host: u.Host}
	if u.User != nil {
		shown.User = url.User(mask)
	}
	if !isOrigin(u) {
		shown.Path = "/" + mask
	}
	return shown.String()
}

// formatSize uses the largest unit that loses nothing.
func formatSize(n int64) any {
	unit := 0
	for ; unit < 3 && n%units.KiB == 0; unit++ {
		n /= units.KiB
	}
	return fmt.Sprintf("%d%c", n, "bkmg"[unit])
}

func formatRetention(d time.Duration) any {
	if d%day == 0 {
		return fmt.Sprintf("%dd", d/day)
	}
	return strings.Replace(d.String(), "h0m0s", "h", 1)
}
