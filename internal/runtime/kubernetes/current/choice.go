package current

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"sallyport/internal/errkind"
)

// errNoCluster is wrapped by the error of a choice that names nothing at all.
var errNoCluster = errors.New("no kubeconfig names a cluster")

// Choice selects a cluster as kubectl's flags do. Its JSON is stored.
type Choice struct {
	// Kubeconfig is a list of paths. Without one, a pod uses its service account.
	Kubeconfig string `json:"kubeconfig,omitempty"`
	Context    string `json:"context,omitempty"`
	Namespace  string `json:"namespace,omitempty"`
}

// Connection is all that is needed to use a namespace of a cluster.
type Connection struct {
	// Choice leads here whichever context becomes the current one.
	Choice
	REST *rest.Config

	env map[string]string
	// identity changes with the server or the credentials.
	identity [sha256.Size]byte
}

// Resolve reads the kubeconfig, and contacts nothing. env has the variables of whoever is
// choosing, which say where that file is and go to its auth plugin. If it is nil, they are this process's.
func Resolve(c Choice, env map[string]string) (*Connection, error) {
	if c.Kubeconfig == "" {
		c.Kubeconfig = kubeconfigOf(env)
	}
	overrides := &clientcmd.ConfigOverrides{CurrentContext: c.Context, Context: clientcmdapi.Context{Namespace: c.Namespace}}
	loader := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(&clientcmd.ClientConfigLoadingRules{Precedence: filepath.SplitList(c.Kubeconfig)}, overrides)
	config, err := loader.ClientConfig()
	switch {
	case clientcmd.IsEmptyConfig(err) && c.Kubeconfig == "":
		return nil, errkind.Invalid.Errorf("%w; set KUBECONFIG, or launcher.kubernetes.kubeconfig", errNoCluster)
	case clientcmd.IsEmptyConfig(err):
		return nil, errkind.Invalid.Errorf("the kubeconfig %s is missing or has no current context; see 'kubectl config get-contexts'", c.Kubeconfig)
	case err != nil:
		return nil, errkind.Invalid.Errorf("cannot use the kubeconfig %s: %w", c.Kubeconfig, err)
	}
	file, fileErr := loader.RawConfig()
	if c.Namespace, _, err = loader.Namespace(); err != nil || fileErr != nil {
		return nil, errkind.Invalid.Errorf("cannot use the kubeconfig %s: %w", c.Kubeconfig, cmp.Or(err, fileErr))
	}
	c.Context = cmp.Or(c.Context, file.CurrentContext)

	conn := &Connection{Choice: c, REST: config, env: env}
	if config.ExecProvider != nil {
		config.ExecProvider = pluginFor(config.ExecProvider, env)
	}
	conn.identity, err = identityOf(config)
	return conn, err
}

func kubeconfigOf(env map[string]string) string {
	getenv := os.Getenv
	if env != nil {
		getenv = func(name string) string { return env[name] }
	}
	if named := getenv(clientcmd.RecommendedConfigPathEnvVar); named != "" {
		return named
	}
	usual := filepath.Join(getenv("HOME"), clientcmd.RecommendedHomeDir, clientcmd.RecommendedFileName)
	if _, err := os.Stat(usual); err != nil || !filepath.IsAbs(usual) {
		return ""
	}
	return usual
}

// pluginFor returns the plugin as it would run with env. The kubeconfig's own variables prevail.
func pluginFor(plugin *clientcmdapi.ExecConfig, env map[string]string) *clientcmdapi.ExecConfig {
	plugin = plugin.DeepCopy()
	plugin.StdinUnavailable, plugin.StdinUnavailableMessage = true, "the launcher has no terminal; sign in with kubectl first"
	for _, dir := range filepath.SplitList(env["PATH"]) {
		if strings.Contains(plugin.Command, "/") {
			break
		}
		if path, err := exec.LookPath(filepath.Join(dir, plugin.Command)); err == nil && filepath.IsAbs(path) {
			plugin.Command = path
		}
	}
	var callers []clientcmdapi.ExecEnvVar
	for _, name := range slices.Sorted(maps.Keys(env)) {
		callers = append(callers, clientcmdapi.ExecEnvVar{Name: name, Value: env[name]})
	}
	plugin.Env = append(callers, plugin.Env...)
	return plugin
}

// identityOf leaves a plugin's PATH out, which differs between one user's shells.
func identityOf(c *rest.Config) (sum [sha256.Size]byte, err error) {
	plugin := c.ExecProvider.DeepCopy()
	if plugin != nil {
		plugin.Env = slices.DeleteFunc(plugin.Env, func(v clientcmdapi.ExecEnvVar) bool { return v.Name == "PATH" })
	}
	token := c.BearerToken
	if c.BearerTokenFile != "" { // which the client reads again by itself
		token = c.BearerTokenFile
	}
	encoded, err := json.Marshal([]any{c.Host, c.Username, c.Password, token, c.Impersonate, c.TLSClientConfig, plugin})
	if err != nil {
		return sum, fmt.Errorf("cannot use the kubeconfig: %w", err)
	}
	return sha256.Sum256(encoded), nil
}
