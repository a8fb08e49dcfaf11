package runtime

// The programs beside the launcher that every runtime runs.
const (
	ProxyProgram = "egress-proxy"
	AgentProgram = "sandbox-agent"
)

// RootBundles lists where systems keep the root certificates that a sidecar gets a
// copy of. The copy goes to the first path, which is the first that Go reads.
var RootBundles = []string{
	"/etc/ssl/certs/ca-certificates.crt",
	"/etc/pki/tls/certs/ca-bundle.crt",
	"/etc/ssl/ca-bundle.pem",
	"/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
	"/etc/ssl/cert.pem",
}
