//go:build linux

package cluster

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"testing"

	"sallyport/e2e/lab"
)

// object is a JSON object.
type object = map[string]any

// apiClient calls the API server as its admin. The helpers poll, and kubectl is slow to start.
type apiClient struct{ http *http.Client }

var errExists = errors.New("it exists")

// open returns the body of a successful reply.
func (a apiClient) open(method, path string, body any) (io.ReadCloser, error) {
	var content bytes.Buffer
	if body != nil {
		if err := json.NewEncoder(&content).Encode(body); err != nil {
			return nil, err
		}
	}
	request, err := http.NewRequest(method, "https://"+APIServer.String()+path, &content)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	reply, err := a.http.Do(request)
	if err != nil {
		return nil, err
	}
	if reply.StatusCode < http.StatusMultipleChoices {
		return reply.Body, nil
	}
	defer reply.Body.Close()
	if reply.StatusCode == http.StatusConflict && method == http.MethodPost {
		return nil, fmt.Errorf("%s %s: %w", method, path, errExists)
	}
	text, _ := io.ReadAll(reply.Body)
	return nil, fmt.Errorf("%s %s: %s: %s", method, path, reply.Status, text)
}

// call decodes the reply into result, unless that is nil.
func (a apiClient) call(method, path string, body, result any) error {
	reply, err := a.open(method, path, body)
	if err != nil {
		return err
	}
	defer reply.Close()
	if result == nil {
		_, err = io.Copy(io.Discard, reply)
		return err
	}
	return json.NewDecoder(reply).Decode(result)
}

func (a apiClient) get(path string, result any) error {
	return a.call(http.MethodGet, path, nil, result)
}

// ensure makes an object, unless the collection has one of its name.
func (a apiClient) ensure(collection string, body any) error {
	if err := a.call(http.MethodPost, collection, body, nil); !errors.Is(err, errExists) {
		return err
	}
	return nil
}

// in returns the path of a namespace's core resource.
func in(namespace, resource string) string { return "/api/v1/namespaces/" + namespace + "/" + resource }

func named(name string) object { return object{"name": name} }

// Get decodes what the API server has at a path, such as "/api/v1/nodes/node1". It is much cheaper than Kubectl.
func Get(t testing.TB, path string, result any) {
	t.Helper()
	lab.Check(t, current(t).api.get(path, result))
}

// Kubeconfig returns the path of the admin's kubeconfig, which only root can read.
func Kubeconfig(t testing.TB) string { return current(t).adminConfig() }

// StartKubectl starts kubectl as the cluster's admin.
func StartKubectl(t testing.TB, args ...string) *lab.Process {
	t.Helper()
	return current(t).startTool(t, "kubectl", args)
}

// Kubectl runs kubectl as the cluster's admin, with no input.
func Kubectl(t testing.TB, args ...string) lab.Result {
	t.Helper()
	return StartKubectl(t, args...).Wait()
}

// Apply gives a manifest to `kubectl apply`, with further arguments.
func Apply(t testing.TB, manifest string, args ...string) lab.Result {
	t.Helper()
	p := StartKubectl(t, append([]string{"apply", "--validate=false", "--filename", "-"}, args...)...)
	p.Send(manifest)
	return p.Wait()
}

// Helm runs helm as the cluster's admin.
func Helm(t testing.TB, args ...string) lab.Result {
	t.Helper()
	return current(t).startTool(t, "helm", args).Slow().Wait()
}

func (c *cluster) startTool(t testing.TB, name string, args []string) *lab.Process {
	t.Helper()
	return lab.Start(t, "env", append([]string{c.searchPath(), "HOME=" + c.path("home"), "KUBECONFIG=" + c.adminConfig(), name}, args...)...)
}
