package config

import (
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net/netip"
	"strconv"
	"strings"
	"time"

	"golang.org/x/net/publicsuffix"

	"sallyport/internal/allowlist"
	"sallyport/internal/config/preset"
	"sallyport/internal/proxyconf"
)

var (
	approvalTimeoutBounds = bounds[time.Duration]{time.Second, time.Hour, "write seconds from 1 to 3600, like 60 or 5m"}
	grantTTLBounds        = bounds[time.Duration]{30 * time.Second, time.Hour, "write seconds from 30 to 3600, like 300 or 5m"}
	limitBounds           = bounds[int]{1, 1_000_000, "write a whole number from 1 to 1000000, or leave the key out for the default"}
)

// deerFlowProxyImage is DeerFlow's own sidecar, which cannot stand in for ours.
const deerFlowProxyImage = "deer-flow-sandbox-network-proxy"

func (d *decoder) networkKeys(n *Network) keys {
	return keys{
		"mode":                  scalar(d, &n.Mode, allowlist.ParseMode),
		"allow_domains":         list(d, &n.Allow, allowlist.ParseRule, allowRuleNote),
		"deny_domains":          list(d, &n.Deny, allowlist.ParseRule),
		"allow_private":         list(d, &n.AllowPrivate, allowlist.ParseRange),
		"allow_addresses":       list(d, &n.AllowAddresses, allowlist.ParseAddressRule),
		"host_ports":            list(d, &n.HostPorts, parsePort),
		"approval":              scalar(d, &n.Prompt, parseApproval),
		"approval_timeout":      scalar(d, &n.ApprovalTimeout, within(approvalTimeoutBounds, parseDuration)),
		"temporary_grant_ttl":   scalar(d, &n.TemporaryGrantTTL, within(grantTTLBounds, parseDuration)),
		"uplink":                scalar(d, &n.Uplink, checked(checkUplink)),
		"dns_servers":           list(d, &n.DNSServers, parseDNSServer),
		"upstream_proxy":        scalar(d, &n.UpstreamProxy, checked(checkUpstreamProxy)),
		"upstream_proxy_except": list(d, &n.UpstreamProxyExcept, allowlist.ParseRule),
		"upstream_ca":           d.upstreamCA(n),
		"proxy_image":           d.proxyImage(&n.ProxyImage),
		"limits":                d.block(d.limitKeys(&n.Limits)),
		"presets":               list(d, &n.Presets, preset.Parse),
		"requests":              d.requests(&n.Requests),
	}
}

func (d *decoder) limitKeys(l *proxyconf.Limits) keys {
	parse := within(limitBounds, strconv.Atoi)
	return keys{
		"connections":     scalar(d, &l.Connections, parse),
		"connection_rate": scalar(d, &l.ConnectionRate, parse),
		"dns_rate":        scalar(d, &l.DNSRate, parse),
	}
}

// allowRuleNote warns of a valid rule that is unlikely to do what was meant.
func allowRuleNote(r allowlist.Rule) string {
	if !r.Wildcard {
		if r.Host == allowlist.HostGateway {
			return fmt.Sprintf("%q has no effect as a rule; list the port under host_ports", r)
		}
		return ""
	}
	// Asking about a name below the rule also finds the list's own wildcards.
	name := r.Host.String()
	if suffix, _ := publicsuffix.PublicSuffix("x." + name); len(suffix) >= len(name) {
		return fmt.Sprintf("%q covers a public suffix, where anyone can get a name; list the names you need instead", r)
	}
	return ""
}

func parseApproval(s string) (prompt bool, err error) {
	switch strings.ToLower(strings.TrimSpace(s)) {
	case "prompt":
		return true, nil
	case "deny":
		return false, nil
	}
	return false, hint("use prompt or deny")
}

// checkUplink refuses the network modes that would put the sidecar, with its
// firewall rules, in a namespace that is not its own or leave it with no way out.
func checkUplink(s string) error {
	if s == "" {
		return nil
	}
	if word := strings.ToLower(s); word == "host" || word == "none" || strings.HasPrefix(word, "container:") {
		return hint("host, none and container:NAME cannot be an uplink; name a Docker network, or leave the key out")
	}
	return checkName(s)
}

func parseDNSServer(s string) (netip.AddrPort, error) {
	if addr, err := netip.ParseAddr(s); err == nil {
		s = netip.AddrPortFrom(addr, 53).String()
	}
	server, err := netip.ParseAddrPort(s)
	if err != nil || server.Port() == 0 || allowlist.Classify(server.Addr()) == allowlist.Unusable {
		return netip.AddrPort{}, hint(`write a server's address, like "10.1.0.2", "10.1.0.2:5353" or "[fd00::2]:53"`)
	}
	return server, nil
}

func checkUpstreamProxy(s string) error {
	if s == "" {
		return nil
	}
	if u, ok := parseHTTPURL(s); !ok || !isOrigin(u) {
		return hint("write an http or https URL with no path, like http://proxy.example.com:3128, and percent-encode any credentials")
	}
	return nil
}

func (d *decoder) proxyImage(dst *string) reader {
	return func(f field) error {
		return scalar(d, dst, func(s string) (string, error) {
			switch {
			case s == "":
				return "", nil
			case strings.Contains(s, deerFlowProxyImage):
				return "", d.ignore(f)
			}
			return s, checkImage(s)
		})(f)
	}
}

func (d *decoder) upstreamCA(n *Network) reader {
	return scalar(d, &n.UpstreamCA, func(s string) (_ string, err error) {
		if s == "" {
			return "", nil
		}
		if n.UpstreamCAPath, err = d.paths.abs(s); err != nil {
			return "", err
		}
		data, err := readBounded(n.UpstreamCAPath)
		if err != nil {
			return "", hintf("%v; name a PEM file, by its full path or relative to this one", err)
		}
		return certificates(data)
	})
}

// certificates returns only the certificates of a PEM file, so that a private
// key kept beside them is never stored or sent to a sidecar.
func certificates(data []byte) (string, error) {
	var out []byte
	for block, rest := pem.Decode(data); block != nil; block, rest = pem.Decode(rest) {
		if block.Type != "CERTIFICATE" {
			continue
		}
		out = append(out, pem.EncodeToMemory(&pem.Block{Type: block.Type, Bytes: block.Bytes})...)
	}
	if !x509.NewCertPool().AppendCertsFromPEM(out) {
		return "", hint(`the file holds no valid certificate; it should have a "-----BEGIN CERTIFICATE-----" block`)
	}
	return string(out), nil
}
