package lab

import (
	"bytes"
	"os"
	"path/filepath"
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
		"sandbox.network.uplink":                  Network,
		"sandbox.network.allow_private":           []string{servers.Subnet.String()},
		"sandbox.network.dns_servers":             []string{servers.Main.String() + ":53"},
		"launcher.listen":                         "127.0.0.1:0",
	}
	if l.closed {
		s["sandbox.runtime"] = "process"
		delete(s, "sandbox.image")
		delete(s, "sandbox.network.uplink")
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

// SpareHome makes a SALLYPORT_HOME for use by hand, and returns its path and
// its config. It goes when the lab closes, with its daemon and sandboxes.
func (l *Lab) SpareHome() (path string, config []byte, err error) {
	path = filepath.Join(l.dir, "spare", homeName)
	if config, err = l.settings(Prefix + "spare").yaml(); err != nil {
		return "", nil, err
	}
	if err := os.MkdirAll(path, 0o700); err != nil {
		return "", nil, err
	}
	return path, config, os.WriteFile(filepath.Join(path, "config.yaml"), config, 0o600)
}
