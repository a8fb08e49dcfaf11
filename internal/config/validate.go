package config

import (
	"cmp"
	"fmt"
	"net/netip"
	"path/filepath"
	"slices"

	"sallyport/internal/allowlist"
	"sallyport/internal/config/preset"
)

// Validate holds a spec that arrived as JSON to the limits that the loader puts
// on a file. It does no I/O, and accepts whatever the loader and flags produce.
func (s Sandbox) Validate() error {
	profile, _ := parseProfile(s.Profile)
	return cmp.Or(
		under("image", checkImage(s.Image)),
		under("profile", require(profile != "" && profile == s.Profile, "use auto, aio or plain")),
		under("port", require(s.RelayPort != 0, "write a port number from 1 to 65535")),
		under("container_prefix", checkName(s.ContainerPrefix)),
		under("mounts", checkMounts(s.Mounts)),
		under("environment", checkEnvironment(s.Environment)),
		under("secrets", checkSecrets(s.Secrets, s.Environment)),
		under("resources.memory", memoryBounds.check(s.Resources.Memory)),
		under("resources.cpus", cpuBounds.check(s.Resources.CPUs)),
		under("resources.pids", pidsBounds.check(s.Resources.Pids)),
		under("resources.shm", shmBounds.check(s.Resources.Shm)),
		under("seccomp", require(isSeccompKeyword(s.Seccomp) || filepath.IsAbs(s.Seccomp),
			"use default, unconfined or a profile's absolute path")),
		s.Tools.validate(),
		s.Network.Validate(),
		s.checkRuntime(),
	)
}

// Validate is Sandbox.Validate for the network alone.
func (n Network) Validate() error {
	// Rules are parsed as they are unmarshalled, except that null leaves a zero one.
	noHost := func(r allowlist.Rule) bool { return r.Host.IsZero() }
	return cmp.Or(
		under("network.mode", require(n.Mode <= allowlist.Open, "use open, isolated or allowlist")),
		under("network.allow_domains", none(n.Allow, noHost)),
		under("network.deny_domains", none(n.Deny, noHost)),
		under("network.requests", none(n.Requests, badRequestRule)),
		under("network.presets", none(n.Presets, func(name preset.Name) bool { return !name.Valid() })),
		under("network.allow_private", none(n.AllowPrivate, func(p netip.Prefix) bool { return !p.IsValid() || p != p.Masked() })),
		under("network.allow_addresses", none(n.AllowAddresses, func(r allowlist.AddressRule) bool { return !r.Range.IsValid() || r.Port == 0 })),
		under("network.host_ports", none(n.HostPorts, func(port uint16) bool { return port == 0 })),
		under("network.approval_timeout", approvalTimeoutBounds.check(n.ApprovalTimeout)),
		under("network.temporary_grant_ttl", grantTTLBounds.check(n.TemporaryGrantTTL)),
		under("network.uplink", checkUplink(n.Uplink)),
		under("network.dns_servers", none(n.DNSServers, func(a netip.AddrPort) bool { return !a.IsValid() || a.Port() == 0 })),
		under("network.upstream_proxy", checkUpstreamProxy(n.UpstreamProxy)),
		under("network.upstream_proxy_except", none(n.UpstreamProxyExcept, noHost)),
		under("network.upstream_ca", unlessZero(n.UpstreamCA, checkCertificates)),
		under("network.proxy_image", unlessZero(n.ProxyImage, checkImage)),
		under("network.limits.connections", unlessZero(n.Limits.Connections, limitBounds.check)),
		under("network.limits.connection_rate", unlessZero(n.Limits.ConnectionRate, limitBounds.check)),
		under("network.limits.dns_rate", unlessZero(n.Limits.DNSRate, limitBounds.check)),
	)
}

func checkMounts(mounts []Mount) error {
	targets := make(map[string]bool, len(mounts))
	for _, m := range mounts {
		if err := m.check(); err != nil {
			return err
		}
		if targets[m.ContainerPath] {
			return fmt.Errorf("two mounts have the container_path %q; remove one", m.ContainerPath)
		}
		targets[m.ContainerPath] = true
	}
	return nil
}

func checkEnvironment(env map[string]string) error {
	for name, value := range env {
		if err := checkVariable(name, value); err != nil {
			return err
		}
	}
	return nil
}

func checkCertificates(text string) error {
	_, err := certificates([]byte(text))
	return err
}

func under(key string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("sandbox.%s: %w", key, err)
}

func require(ok bool, advice hint) error {
	if ok {
		return nil
	}
	return advice
}

func none[T any](list []T, bad func(T) bool) error {
	return require(!slices.ContainsFunc(list, bad), "an entry is empty or not valid")
}

func unlessZero[T comparable](v T, check func(T) error) error {
	var zero T
	if v == zero {
		return nil
	}
	return check(v)
}
