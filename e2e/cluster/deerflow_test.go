//go:build linux

package cluster_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"sallyport/client/aio"
	"sallyport/e2e/lab"
	"sallyport/e2e/lab/cluster"
)

// deerFlow plays the gateway, which has the volume of its claim mounted at share.
type deerFlow struct {
	home           *lab.Home
	address, share string
}

const deerFlowKey, otherClientKey = "the-key-of-deerflow", "the-key-of-another"

func newDeerFlow(t *testing.T, options ...lab.Option) deerFlow {
	d := deerFlow{address: cluster.LoopbackAddress()}
	d.home = cluster.NewHome(t)
	var claim string
	claim, d.share = cluster.NewClaim(t, cluster.Namespace(d.home))
	d.home.WriteConfig(t, "home/config.yaml", append(options, lab.Set("launcher.clients_listen", d.address), lab.Set("launcher.deerflow_claims.data", claim),
		lab.Set("sandbox.provisioner_api_key", deerFlowKey), lab.Set("launcher.clients", []map[string]string{{"name": "other", "key": otherClientKey}}))...)
	d.home.List(t) // starts the daemon
	return d
}

func (d deerFlow) write(t *testing.T, name, text string) {
	file := filepath.Join(d.share, "deer-flow", name)
	lab.Check(t, os.MkdirAll(filepath.Dir(file), 0o755))
	lab.Check(t, os.WriteFile(file, []byte(text), 0o644))
}

func (d deerFlow) call(t *testing.T, method, url, key, body string) (status int, reply string) {
	t.Helper()
	req, err := http.NewRequestWithContext(t.Context(), method, url, strings.NewReader(body))
	lab.Check(t, err)
	req.Header.Set("X-API-Key", key)
	resp, err := http.DefaultClient.Do(req)
	lab.Check(t, err)
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	lab.Check(t, err)
	return resp.StatusCode, string(text)
}

// create asks for a sandbox of the user ann, with the ACP workspace of owner.
func (d deerFlow) create(t *testing.T, key, owner string) (status int, reply string) {
	return d.call(t, "POST", "http://"+d.address+"/api/sandboxes", key, fmt.Sprintf(`{"sandbox_id": "s", "user_id": "ann", "thread_id": "t", "extra_mounts": [
		{"host_path": "%[1]s/%[2]s/threads/t/acp-workspace", "container_path": "/mnt/acp-workspace", "read_only": true},
		{"host_path": "%[1]s/ann/integrations/lark-cli/config/locks", "container_path": "%[3]s/locks"},
		{"host_path": "%[1]s/ann/integrations/lark-cli/config", "container_path": "%[3]s", "read_only": true}]}`,
		"/app/backend/.deer-flow/users", owner, "/mnt/integrations/lark-cli/config"))
}

// acquire returns a function that wants a command's output from the thread's sandbox.
func (d deerFlow) acquire(t *testing.T) func(line, want string) {
	t.Helper()
	var made struct {
		URL string `json:"sandbox_url"`
	}
	if status, reply := d.create(t, deerFlowKey, "ann"); status != http.StatusOK || json.Unmarshal([]byte(reply), &made) != nil {
		t.Fatalf("got %d %s", status, reply)
	}
	lab.Eventually(t, "the sandbox to answer", func() bool {
		status, _ := d.call(t, "GET", made.URL+"/v1/sandbox", "", "")
		return status == http.StatusOK
	})
	client := aio.NewClient(http.DefaultTransport, made.URL, nil)
	t.Cleanup(func() { _ = client.Close() })
	return func(line, want string) {
		t.Helper()
		if got, err := client.Exec(t.Context(), aio.Command{Line: line}); err != nil || !strings.Contains(got.Output, want) {
			t.Errorf("%s: got %+v, %v, want %q", line, got, err, want)
		}
	}
}

func TestDeerFlowSharesAClaimWithItsSandboxes(t *testing.T) {
	t.Parallel()
	allowed, unlisted := lab.NewHost(t, "allowed"), lab.NewHost(t, "unlisted")
	d := newDeerFlow(t, lab.Set("sandbox.network.allow_domains", []string{allowed.Name}))
	d.write(t, "users/ann/threads/t/user-data/uploads/in.txt", "upload ")
	d.write(t, "users/ann/threads/t/acp-workspace/acp.txt", "acp ")
	d.write(t, "skills_view/public/SKILL.md", "skill")
	d.write(t, "users/bob/threads/t/acp-workspace/bob.txt", "of bob")

	for _, c := range []struct{ key, owner string }{{deerFlowKey, "bob"}, {deerFlowKey, "ann/../bob"}, {otherClientKey, "ann"}} {
		if status, reply := d.create(t, c.key, c.owner); status != http.StatusBadRequest {
			t.Fatalf("%+v: got %d %s", c, status, reply)
		}
	}
	want := d.acquire(t)
	want("cat /mnt/user-data/uploads/in.txt /mnt/acp-workspace/acp.txt /mnt/skills/public/SKILL.md", "upload acp skill")
	want("echo [$(find /mnt -type f | wc -l)]", "[3]")
	want("echo [$(for d in /mnt/{skills/public,acp-workspace,integrations/lark-cli/config{,/locks}}; do touch $d/new 2>&-; echo $?; done)]", "[1 1 1 0]")
	want(fmt.Sprintf("curl -s https://%s; curl -sS https://%s | tee /mnt/user-data/out.txt", unlisted.Name, allowed.Name), "hello from")
	unlisted.WantSilence(t)
	if text, err := os.ReadFile(d.share + "/deer-flow/users/ann/threads/t/user-data/out.txt"); len(text) == 0 {
		t.Errorf("the gateway does not see the output: %v", err)
	}

	// A thread outlasts its pod, though that has no claim for its workspace.
	pod := cluster.Pod(t, lab.Sandbox{Home: d.home, ID: "s"})
	cluster.Kubectl(t, "-n", pod.Namespace, "delete", "pod", pod.Name).OK()
	lab.Eventually(t, "the sandbox to be reported gone", func() bool {
		status, _ := d.call(t, "GET", "http://"+d.address+"/api/sandboxes/s", deerFlowKey, "")
		return status == http.StatusNotFound
	})
	d.acquire(t)("cat /mnt/user-data/out.txt", "hello from")

	d.call(t, "DELETE", "http://"+d.address+"/api/sandboxes/s", deerFlowKey, "")
	d.home.WantNothingLeft(t)
	if _, err := os.Stat(d.share + "/deer-flow/users/ann/threads/t/user-data/out.txt"); err != nil {
		t.Errorf("the thread's files went with its sandbox: %v", err)
	}
}
