package config

import (
	"slices"
	"strconv"
	"strings"
	"time"
)

// Capacity limits the sandboxes of clients. It never touches one that the user started.
type Capacity struct {
	Replicas       int // zero is unlimited
	Overflow       string
	AcquireTimeout time.Duration
	BurstLimit     int
	IdleTimeout    time.Duration // zero is off
	// HealthCheckSkip is how long after its release a sandbox is reclaimed unchecked.
	HealthCheckSkip time.Duration
	WarmPool        int
}

// What happens to a client's request past Replicas.
const (
	OverflowWait   = "wait"
	OverflowReject = "reject"
	OverflowBurst  = "burst"
)

// Ownership says who may remove a sandbox.
type Ownership struct {
	Type          string // OwnershipMemory or OwnershipRedis
	RedisURL      string
	KeyPrefix     string
	Renewal       time.Duration
	TTLMultiplier float64
}

// The types of Ownership.
const (
	OwnershipMemory = "memory"
	OwnershipRedis  = "redis"
)

var (
	replicaBounds    = bounds[int]{1, 100_000, "write a whole number from 1 to 100000, or leave the key out for no limit"}
	countBounds      = bounds[int]{0, 1000, "write a whole number from 0 to 1000"}
	waitBounds       = bounds[time.Duration]{time.Millisecond, day, "write seconds, above 0 and up to a day, like 30 or 5m"}
	idleBounds       = bounds[time.Duration]{0, 3650 * day, "write seconds, like 600 or 10m; 0 is off"}
	renewalBounds    = bounds[time.Duration]{10 * time.Millisecond, day, "write seconds from 0.01 to 86400, like 30"}
	multiplierBounds = bounds[float64]{2, 1000, "write a number from 2 to 1000, like 4"}
)

// daemonKeys stand under sandbox, where DeerFlow has them, but configure the daemon.
func (d *decoder) daemonKeys(l *Launcher) keys {
	c := &l.Capacity
	return keys{
		"replicas":                  scalar(d, &c.Replicas, within(replicaBounds, strconv.Atoi)),
		"overflow_policy":           scalar(d, &c.Overflow, oneOf(OverflowWait, OverflowReject, OverflowBurst)),
		"acquire_timeout":           scalar(d, &c.AcquireTimeout, within(waitBounds, parseDuration)),
		"burst_limit":               scalar(d, &c.BurstLimit, within(countBounds, strconv.Atoi)),
		"idle_timeout":              scalar(d, &c.IdleTimeout, within(idleBounds, parseDuration)),
		"health_check_skip_seconds": scalar(d, &c.HealthCheckSkip, within(idleBounds, parseDuration)),
		"warm_pool":                 scalar(d, &c.WarmPool, within(countBounds, strconv.Atoi)),
		"ownership":                 d.block(d.ownershipKeys(&l.Ownership)),
		"provisioner_api_key":       d.provisionerKey(l),
		"thread_data_mounts": scalar(d, &l.ThreadDataMounts, func(s string) (*bool, error) {
			on, err := parseBool(s)
			return &on, err
		}),
	}
}

func (d *decoder) ownershipKeys(o *Ownership) keys {
	return keys{
		"type":                     scalar(d, &o.Type, oneOf(OwnershipMemory, OwnershipRedis)),
		"redis_url":                scalar(d, &o.RedisURL, checked(checkRedisURL)),
		"key_prefix":               scalar(d, &o.KeyPrefix, checked(checkKeyPrefix)),
		"renewal_interval_seconds": scalar(d, &o.Renewal, within(renewalBounds, parseDuration)),
		"ttl_multiplier":           scalar(d, &o.TTLMultiplier, within(multiplierBounds, parseFloat)),
	}
}

func checkRedisURL(s string) error {
	scheme, _, _ := strings.Cut(s, "://")
	return require(s == "" || slices.Contains([]string{"redis", "rediss", "unix"}, scheme), "write a URL like redis://localhost:6379/0")
}

func checkKeyPrefix(s string) error {
	return require(s != "" && len(s) <= 200 && checkKey(s) == nil, "write up to 200 characters with no spaces, like sallyport")
}

// oneOf returns a parser for one of words, in any letter case.
func oneOf(words ...string) func(string) (string, error) {
	return func(s string) (string, error) {
		if s = strings.ToLower(s); slices.Contains(words, s) {
			return s, nil
		}
		last := len(words) - 1
		return "", hintf("use %s or %s", strings.Join(words[:last], ", "), words[last])
	}
}
