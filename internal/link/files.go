package link

// ResolverFile is a sandbox's /etc/resolv.conf.
func ResolverFile() string { return "nameserver " + Gateway.String() + "\n" }

// HostsFile is the /etc/hosts of a sandbox with that host name.
func HostsFile(name string) string {
	return "127.0.0.1\tlocalhost\n::1\tlocalhost ip6-localhost ip6-loopback\n127.0.0.1\t" + name + "\n"
}
