//go:build linux

package cluster_test

import (
	"encoding/json"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"path/filepath"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"sallyport/client"
	"sallyport/e2e/lab"
	"sallyport/e2e/lab/cluster"
)

// chartValues are what an operator would put in a values file.
type chartValues = map[string]any

func chartDir(t *testing.T) string {
	return filepath.Dir(lab.SourceFile(t, "deploy/sallyport/Chart.yaml"))
}

// The hosts of the two Ingresses. A browser takes them to the loopback, but they are not the launcher's own.
const (
	chartAdminHost   = "admin.localhost"
	chartClientsHost = "clients.localhost"
)

// chartRelease is the chart, installed as "sallyport" in a namespace that enforces Restricted.
type chartRelease struct {
	namespace, sandboxes string
}

func newChartRelease(t *testing.T) chartRelease {
	r := chartRelease{namespace: cluster.NewNamespace(t), sandboxes: lab.Unique("sandboxes")}
	cluster.Kubectl(t, "label", "namespace", r.namespace, "pod-security.kubernetes.io/enforce=restricted").OK()
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(cluster.Kubectl(t, "-n", r.sandboxes, "get", "pods,persistentvolumeclaims,events"))
		}
		cluster.Kubectl(t, "-n", r.namespace, "delete", "statefulsets", "--all", "--wait=false").OK()
		cluster.Kubectl(t, "-n", r.sandboxes, "delete", "pods", "--all", "--grace-period=1", "--wait=false").OK()
	})
	return r
}

// deploy installs or upgrades the chart, and waits until the launcher is ready.
func (r chartRelease) deploy(t *testing.T, values chartValues) lab.Result {
	t.Helper()
	return r.tryToDeploy(t, values).OK()
}

func (r chartRelease) tryToDeploy(t *testing.T, values chartValues) lab.Result {
	t.Helper()
	text, err := json.Marshal(values)
	lab.Check(t, err)
	return cluster.Helm(t, "upgrade", "--install", "sallyport", chartDir(t), "-n", r.namespace, "-f", tempYAML(t, string(text)),
		"--set", "sandboxes.namespace="+r.sandboxes, "--wait")
}

// user is the launcher's name in RBAC.
func (r chartRelease) user() string { return "system:serviceaccount:" + r.namespace + ":sallyport" }

func (r chartRelease) pod(t *testing.T) (pod corev1.Pod) {
	t.Helper()
	cluster.Get(t, "/api/v1/namespaces/"+r.namespace+"/pods/sallyport-0", &pod)
	return pod
}

// launcher runs a command in the launcher's pod.
func (r chartRelease) launcher(t *testing.T, args ...string) lab.Result {
	t.Helper()
	return r.startLauncher(t, args...).Wait()
}

func (r chartRelease) startLauncher(t *testing.T, args ...string) *lab.Process {
	t.Helper()
	return cluster.StartKubectl(t, append([]string{"-n", r.namespace, "exec", "sallyport-0", "--", "launcher"}, args...)...).Slow()
}

// secret returns what the chart has made under a key of its Secret.
func (r chartRelease) secret(t *testing.T, key string) string {
	t.Helper()
	var secret corev1.Secret
	cluster.Get(t, "/api/v1/namespaces/"+r.namespace+"/secrets/sallyport", &secret)
	if len(secret.Data[key]) == 0 {
		t.Fatalf("the Secret lacks %s", key)
	}
	return string(secret.Data[key])
}

// route does an ingress controller's work for one host, to the pod that the launcher has now.
func (r chartRelease) route(t *testing.T, host, port string) *httptest.Server {
	target := net.JoinHostPort(r.pod(t).Status.PodIP, port)
	server := httptest.NewUnstartedServer(&httputil.ReverseProxy{Transport: new(http.Transport), Rewrite: func(p *httputil.ProxyRequest) {
		p.SetXForwarded()
		p.Out.URL.Scheme, p.Out.URL.Host, p.Out.Host = "http", target, host
	}})
	t.Cleanup(server.Close)
	return server
}

// client returns one that comes through the clients' Ingress.
func (r chartRelease) client(t *testing.T, key string) *client.Client {
	server := r.route(t, chartClientsHost, "8002")
	server.Start()
	c, err := client.New(server.URL, key)
	lab.Check(t, err)
	return c
}
