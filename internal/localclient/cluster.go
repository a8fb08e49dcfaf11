package localclient

import (
	"context"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"sallyport/internal/config"
	"sallyport/internal/localapi"
)

const kubeconfigVariable = "KUBECONFIG"

// pluginVariables say where an auth plugin is, and which account it uses. The daemon stores
// them, so none may hold a credential.
var pluginVariables = []string{
	"PATH", "HOME", "XDG_CONFIG_HOME", "XDG_CACHE_HOME", "KUBECACHEDIR",
	"AWS_PROFILE", "AWS_DEFAULT_PROFILE", "AWS_REGION", "AWS_DEFAULT_REGION", "AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE",
	"CLOUDSDK_CONFIG", "CLOUDSDK_ACTIVE_CONFIG_NAME", "GOOGLE_APPLICATION_CREDENTIALS", "AZURE_CONFIG_DIR",
}

// clusterEnv returns those of this process's variables that choose a cluster and an account there.
func clusterEnv() map[string]string {
	env := map[string]string{}
	for _, name := range pluginVariables {
		if value := os.Getenv(name); value != "" {
			env[name] = value
		}
	}
	if paths := kubeconfigPaths(); paths != "" {
		env[kubeconfigVariable] = paths
	}
	return env
}

// kubeconfigPaths returns $KUBECONFIG as it must be for a process in another directory.
func kubeconfigPaths() string {
	paths := slices.DeleteFunc(filepath.SplitList(os.Getenv(kubeconfigVariable)), func(path string) bool { return path == "" })
	for i, path := range paths {
		if abs, err := filepath.Abs(path); err == nil {
			paths[i] = abs
		}
	}
	return strings.Join(paths, string(filepath.ListSeparator))
}

// ensureCluster is Ensure for a daemon that makes pods in the caller's current context.
func (c *Client) ensureCluster(ctx context.Context, cfg *config.Config) (localapi.Daemon, error) {
	about, err := c.Ensure(ctx)
	if err != nil {
		return about, err
	}
	wanted := localapi.ClusterRequest{Env: clusterEnv(), Settings: cfg.Launcher.Kubernetes, ConfigPath: cfg.Path}
	var cluster localapi.Cluster
	if err := c.Call(ctx, http.MethodPut, "/local/cluster", wanted, &cluster); err != nil {
		return about, err
	}
	c.cluster.Store(cluster.Endpoint)
	if cluster.Restart {
		return c.restart(ctx)
	}
	return about, nil
}
