package lab

import (
	"bytes"
	"strings"

	"go.yaml.in/yaml/v3"

	"sallyport/e2e/lab/servers"
)

// CAPath is where a sandbox finds the lab's CA. Its environment points curl,
// git, Python and Node there.
const CAPath = "/etc/lab-ca.pem"

// homeName is the name of a SALLYPORT_HOME in its scratch directory.
const homeName = "home"

// settings is a config file: values by dotted key, such as "sandbox.image".
type settings map[string]any

// settings returns a config that keeps its sandboxes inside the lab.
func (l *Lab) settings(containerPrefix string) settings {
	s := settings{
		"sandbox.image":                           l.image,
		"sandbox.container_prefix":                containerPrefix,
		"sandbox.mounts":                          []map[string]any{{"host_path": l.caFile(), "container_path": CAPath, "read_only": true}},
		"sandbox.environment.CURL_CA_BUNDLE":      CAPath,
		"sandbox.environment.GIT_SSL_CAINFO":      CAPath,
		"sandbox.environment.NODE_EXTRA_CA_CERTS": CAPath,
		"sandbox.environment.SSL_CERT_FILE":       CAPath,
		"sandbox.network.allow_private":           []string{servers.Subnet.String()},
		"launcher.listen":                         "127.0.0.1:0",
		"launcher.keep_ready":                     false, // so that any container left is a leak
	}
	if !l.hasMachine() { // there, the defaults lead nowhere else
		s["sandbox.network.dns_servers"] = []string{servers.Main.String() + ":53"}
	}
	if l.flavour.GVisor {
		s["sandbox.isolation"] = "gvisor"
	}
	switch l.kind {
	case sharedEngine:
		s["sandbox.network.uplink"] = Network
	case onPlatform: // its image has the CA
		s["sandbox.runtime"] = l.runtime()
		delete(s, "sandbox.mounts")
	case noEngine:
		s["sandbox.runtime"] = l.runtime()
		delete(s, "sandbox.image")
		delete(s, "launcher.keep_ready")
	}
	return s
}

func (s settings) yaml() ([]byte, error) {
	root := map[string]any{}
	for key, value := range s {
		node, path := root, strings.Split(key, ".")
		for _, name := range path[:len(path)-1] {
			if node[name] == nil {
				node[name] = map[string]any{}
			}
			node = node[name].(map[string]any)
		}
		node[path[len(path)-1]] = value
	}
	var text bytes.Buffer
	encoder := yaml.NewEncoder(&text)
	encoder.SetIndent(2)
	err := encoder.Encode(root)
	return text.Bytes(), err
}
