package config

import (
	"fmt"
	"maps"
	"net/url"
	"strings"
	"time"

	"github.com/docker/go-units"

	"sallyport/internal/config/preset"
)

// mask stands in for a value that may be a secret.
const mask = "xxxxx"

// Redacted returns c in the shape of a file, for a YAML or JSON encoder. Loading
// the result gives c again, except for what is masked: environment values, secrets,
// proxy credentials, clients' keys, redis_url, and all of notify_url but its host.
func (c *Config) Redacted() map[string]any {
	s, l := c.Sandbox, c.Launcher
	env := block{}
	for name := range s.Environment {
		env[name] = mask
	}
	mounts := make([]block, len(s.Mounts))
	for i, m := range s.Mounts {
		mounts[i] = withoutEmpty(block{
			"host_path":      m.HostPath,
			"volume":         m.Volume,
			"container_path": m.ContainerPath,
			"read_only":      m.ReadOnly,
			"writable_git":   m.WritableGit,
		})
	}
	sandbox := block{
		"image":            s.Image,
		"runtime":          s.RuntimeName(),
		"profile":          s.Profile,
		"port":             s.RelayPort,
		"container_prefix": s.ContainerPrefix,
		"mounts":           mounts,
		"environment":      env,
		"resources": block{
			"memory": formatSize(s.Resources.Memory),
			"cpus":   s.Resources.CPUs,
			"pids":   s.Resources.Pids,
			"shm":    formatSize(s.Resources.Shm),
		},
		"seccomp": s.Seccomp,
		"secrets": redactedSecrets(s.Secrets),
		"network": s.Network.redacted(),
	}
	maps.Copy(sandbox, l.redactedUnderSandbox())
	maps.Copy(sandbox, s.Tools.redacted())
	clients := make([]block, len(l.Clients))
	for i, c := range l.Clients {
		clients[i] = block{"name": c.Name, "key": "key-of-" + c.Name + "-" + mask + mask, "mount_roots": append([]string{}, c.MountRoots...)}
	}
	return block{
		"sandbox": sandbox,
		"launcher": withoutEmpty(block{
			"listen":         l.Listen,
			"public_url":     l.PublicURL,
			"notify_url":     maskURL(l.NotifyURL),
			"log_retention":  formatRetention(l.LogRetention),
			"log_max_size":   formatSize(l.LogMaxSize),
			"clients":        clients,
			"clients_listen": l.ClientsListen,
			"advertise_url":  l.AdvertiseURL,
			"deerflow_dir":   l.DeerFlowDir,
		}),
	}
}

type block = map[string]any

func (l Launcher) redactedUnderSandbox() block {
	c, o := l.Capacity, l.Ownership
	if o.RedisURL != "" {
		o.RedisURL = "redis://" + mask
	}
	b := withoutEmpty(block{
		"replicas":                  c.Replicas,
		"overflow_policy":           c.Overflow,
		"acquire_timeout":           c.AcquireTimeout.Seconds(),
		"burst_limit":               c.BurstLimit,
		"idle_timeout":              c.IdleTimeout.Seconds(),
		"health_check_skip_seconds": c.HealthCheckSkip.Seconds(),
		"warm_pool":                 c.WarmPool,
		"ownership": withoutEmpty(block{
			"type":                     o.Type,
			"redis_url":                o.RedisURL,
			"key_prefix":               o.KeyPrefix,
			"renewal_interval_seconds": o.Renewal.Seconds(),
			"ttl_multiplier":           o.TTLMultiplier,
		}),
	})
	if l.ThreadDataMounts != nil {
		b["thread_data_mounts"] = *l.ThreadDataMounts
	}
	return b
}

func (n Network) redacted() block {
	approval := "deny"
	if n.Prompt {
		approval = "prompt"
	}
	return withoutEmpty(block{
		"mode":                  n.Mode.String(),
		"allow_domains":         texts(n.Allow),
		"deny_domains":          texts(n.Deny),
		"requests":              redactedRequests(n.Requests),
		"presets":               append([]preset.Name{}, n.Presets...),
		"allow_private":         texts(n.AllowPrivate),
		"allow_addresses":       texts(n.AllowAddresses),
		"host_ports":            append([]uint16{}, n.HostPorts...), // [] in JSON, not null
		"approval":              approval,
		"approval_timeout":      n.ApprovalTimeout.Seconds(),
		"temporary_grant_ttl":   n.TemporaryGrantTTL.Seconds(),
		"uplink":                n.Uplink,
		"dns_servers":           texts(n.DNSServers),
		"upstream_proxy":        maskURL(n.UpstreamProxy),
		"upstream_proxy_except": texts(n.UpstreamProxyExcept),
		"upstream_ca":           n.UpstreamCAPath,
		"proxy_image":           n.ProxyImage,
		"limits": withoutEmpty(block{
			"connections":     n.Limits.Connections,
			"connection_rate": n.Limits.ConnectionRate,
			"dns_rate":        n.Limits.DNSRate,
		}),
	})
}

// withoutEmpty drops the settings that are not set. Empty lists stay.
func withoutEmpty(b block) block {
	for key, v := range b {
		if v == "" || v == 0 {
			delete(b, key)
		}
	}
	return b
}

func texts[T fmt.Stringer](list []T) []string {
	out := make([]string, len(list))
	for i, v := range list {
		out[i] = v.String()
	}
	return out
}

// maskURL hides a URL's credentials, and its path and query, which is where a
// webhook keeps its token.
func maskURL(s string) string {
	if s == "" {
		return ""
	}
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
func formatSize(n int64) string {
	unit := 0
	for ; unit < 3 && n%units.KiB == 0; unit++ {
		n /= units.KiB
	}
	return fmt.Sprintf("%d%c", n, "bkmg"[unit])
}

func formatRetention(d time.Duration) string {
	if d%day == 0 {
		return fmt.Sprintf("%dd", d/day)
	}
	return strings.Replace(d.String(), "h0m0s", "h", 1)
}
