package config

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/docker/go-units"

	"sallyport/internal/allowlist"
	"sallyport/internal/proxyconf"
)

const (
	errUploadLimit = hint("write a size of at least 1k, with its unit, like 100m, or none")
	errHostLimit   = hint("write a host and its limit, like {host: api.example.com, limit: 10m}")
)

var uploadLimit = parsed(parseUploadLimit).checkedBy(checkUploadLimit).shownAs(formatUploadLimit)

func parseUploadLimit(s string) (int64, error) {
	if strings.EqualFold(s, "none") {
		return proxyconf.NoLimit, nil
	}
	n, err := parseSize(s)
	if err != nil || n < 0 {
		return 0, errUploadLimit
	}
	return n, checkUploadLimit(n)
}

func checkUploadLimit(n int64) error {
	return require(n == proxyconf.NoLimit || n >= units.KiB && n <= units.PiB, errUploadLimit)
}

func formatUploadLimit(n int64) any {
	if n == proxyconf.NoLimit {
		return "none"
	}
	return formatSize(n)
}

// uploadLooseness ranks the total, for a layer that may tighten it.
func uploadLooseness(s *Sandbox) float64 {
	if total := s.Network.Uploads.Total; total > 0 {
		return float64(total)
	}
	return math.Inf(1)
}

// admitHostLimit leaves the user's limits standing, and replaces an earlier layer's. Only a
// recipe may take a host out of the user's total, since its agent cannot work otherwise.
func (d *decoder) admitHostLimit(item field) (bool, error) {
	text, _ := d.peek(item, "host")
	host, _ := allowlist.ParseRule(text)
	own, merged := d.stack.users.Network.Uploads, &d.stack.merged.Network.Uploads
	if slices.ContainsFunc(own.Hosts, func(h proxyconf.HostLimit) bool { return h.Host.Overlaps(host) }) {
		return d.overruled(item), nil
	}
	if own.Total > 0 && d.layer.Kind != LayerRecipe {
		d.note(item.line, fmt.Sprintf("%s: this has no effect, since your own upload_limit at %s stands", item.path(), d.stack.stated["sandbox.network.upload_limit"]))
		return false, nil
	}
	merged.Hosts = slices.DeleteFunc(slices.Clone(merged.Hosts), func(h proxyconf.HostLimit) bool { return h.Host == host })
	return true, nil
}

func (n *Network) addHostLimit(_ *decoder, _ field, h proxyconf.HostLimit) error {
	if err := checkHostLimit(h); err != nil {
		return err
	}
	n.Uploads.Hosts = append(slices.Clip(n.Uploads.Hosts), h)
	return checkHostLimits(n.Uploads.Hosts)
}

func checkHostLimit(h proxyconf.HostLimit) error {
	return require(!h.Host.Host.IsZero() && checkUploadLimit(h.Limit) == nil, errHostLimit)
}

func checkHostLimits(limits []proxyconf.HostLimit) error {
	if len(limits) > proxyconf.MaxHostLimits {
		return hintf("at most %d entries are allowed; cover several hosts with a wildcard", proxyconf.MaxHostLimits)
	}
	for i, h := range limits {
		if slices.ContainsFunc(limits[:i], func(other proxyconf.HostLimit) bool { return other.Host == h.Host }) {
			return hint("two entries have the same host; remove one")
		}
	}
	return checkEntries(limits, checkHostLimit)
}
