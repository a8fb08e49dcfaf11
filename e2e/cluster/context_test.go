//go:build linux

package cluster_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"sallyport/e2e/lab"
	"sallyport/e2e/lab/cluster"
)

// The user signs in through a plugin that only their PATH has, and has a second namespace.
func TestSandboxesStayInTheirContext(t *testing.T) {
	t.Parallel()
	h, other := cluster.NewHome(t), cluster.NewNamespace(t)
	cluster.Kubectl(t, "create", "rolebinding", "too", "--namespace", other, "--clusterrole", "cluster-admin", "--user", cluster.User(h)).OK()
	shell, calls := pluginShell(t, h)
	useNamespace := func(name string) { writePluginKubeconfig(t, h, name) }

	useNamespace(cluster.Namespace(h))
	shell.Run(t, "ls").OK()
	h.Run(t, "stop").OK()
	h.Run(t, "ls").OK() // this daemon has neither the kubeconfig nor the PATH
	if _, err := os.Stat(calls); err == nil {
		t.Fatal("the plugin ran for a home that has no pods")
	}
	shell.Run(t, "run", "-d", "--name", "first", "--", "sleep", "600").OK()
	if _, err := os.Stat(calls); err != nil {
		t.Fatal("the plugin did not run")
	}
	first := lab.Sandbox{Home: h, ID: "first"}
	pod := cluster.Pod(t, first)

	useNamespace(other)
	shell.Run(t, "run", "true").WantFailure().WantText("this home has sandboxes in", cluster.Namespace(h), other)
	h.Run(t, "stop").OK()
	shell.Run(t, "exec", first.ID, "--", "echo", "still here").OK().WantStdout("still here\n")
	if now := cluster.Pod(t, first); now.UID != pod.UID || len(cluster.PodsIn(t, other)) > 0 {
		t.Fatalf("the sandbox has the pod %s, and the other namespace %d", now.Name, len(cluster.PodsIn(t, other)))
	}

	shell.Run(t, "rm", first.ID).OK()
	shell.Run(t, "run", "-c", h.WriteConfig(t, "named.yaml", lab.Set("launcher.kubernetes.namespace", "default")), "true").WantFailure().WantText("in the namespace default")
	shell.Run(t, "run", "-d", "--name", "second", "--", "sleep", "600").OK()
	if pods := cluster.PodsIn(t, other); len(pods) != 1 {
		t.Errorf("the other namespace has %d pods", len(pods))
	}
	shell.Run(t, "rm", "second").OK()
}

// pluginShell returns a place to run the launcher with the plugin's kubeconfig and PATH, and a file that the plugin makes.
func pluginShell(t *testing.T, h *lab.Home) (shell lab.Checkout, calls string) {
	t.Helper()
	own, err := clientcmd.BuildConfigFromFlags("", cluster.KubeconfigOf(h))
	lab.Check(t, err)
	lab.Check(t, rest.LoadTLSFiles(own))
	credential, err := json.Marshal(map[string]any{
		"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential",
		"status": map[string]string{"clientCertificateData": string(own.CertData), "clientKeyData": string(own.KeyData)},
	})
	lab.Check(t, err)
	tools := h.Mkdir(t, "tools")
	calls = filepath.Join(tools, "calls")
	h.WriteFile(t, "tools/credential", string(credential))
	plugin := h.WriteFile(t, "tools/sign-in", fmt.Sprintf("#!/bin/sh\n[ \"$AWS_PROFILE\" = work ] && touch %s && cat %s/credential\n", calls, tools))
	lab.Check(t, os.Chmod(plugin, 0o755))
	return h.NewCheckout(t, "shell").With("KUBECONFIG=../plugin.kubeconfig", "AWS_PROFILE=work", "PATH="+tools+":/usr/bin:/bin"), calls
}

// writePluginKubeconfig makes a context for the namespace the current one.
func writePluginKubeconfig(t *testing.T, h *lab.Home, namespace string) {
	t.Helper()
	file, err := clientcmd.LoadFromFile(cluster.KubeconfigOf(h))
	lab.Check(t, err)
	own := file.Contexts[file.CurrentContext]
	file.AuthInfos[own.AuthInfo] = &clientcmdapi.AuthInfo{Exec: &clientcmdapi.ExecConfig{
		APIVersion: "client.authentication.k8s.io/v1", Command: "sign-in", InteractiveMode: clientcmdapi.IfAvailableExecInteractiveMode,
	}}
	for _, name := range []string{cluster.Namespace(h), namespace} {
		file.Contexts[name] = &clientcmdapi.Context{Cluster: own.Cluster, AuthInfo: own.AuthInfo, Namespace: name}
	}
	file.CurrentContext = namespace
	text, err := clientcmd.Write(*file)
	lab.Check(t, err)
	h.WriteFile(t, "plugin.kubeconfig", string(text))
}
