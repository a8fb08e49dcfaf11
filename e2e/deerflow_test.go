package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"

	"sallyport/client/aio"
	"sallyport/e2e/lab"
)

func wantOutput(t *testing.T, c *aio.Client, cmd aio.Command, want string) {
	t.Helper()
	if got, err := c.Exec(t.Context(), cmd); err != nil || !strings.Contains(got.Output, want) {
		t.Errorf("%s: got %+v, %v, want %q", cmd.Line, got, err, want)
	}
}

// useSandbox does in dir what an agent framework does, and leaves note.txt there.
func useSandbox(t *testing.T, c *aio.Client, dir string) {
	t.Helper()
	ctx, file := t.Context(), dir+"/note.txt"
	wantOutput(t, c, aio.Command{Line: "cd " + dir + "; KEPT=1"}, "")
	wantOutput(t, c, aio.Command{Line: `echo "[$ONCE]"`, Env: map[string]string{"ONCE": "a b"}}, "[a b]")
	wantOutput(t, c, aio.Command{Line: `echo "[$KEPT $PWD $ONCE]"`}, "[1 "+dir+" ]")

	lab.Check(t, c.WriteFile(ctx, file, []byte("hay\nneedle\n")))
	if text, err := c.ReadFile(ctx, file, 0, 0); text != "hay\nneedle\n" {
		t.Errorf("read: got %q, %v", text, err)
	}
	if found, err := c.Glob(ctx, aio.GlobQuery{Root: dir, Pattern: "*.txt"}); !slices.Equal(found.Items, []string{file}) {
		t.Errorf("glob: got %+v, %v", found, err)
	}
	if found, err := c.Grep(ctx, aio.GrepQuery{Root: dir, Pattern: "ne+dle"}); len(found.Items) != 1 {
		t.Errorf("grep: got %+v, %v", found, err)
	}
}

func TestDeerFlowProvisionsAndUsesASandbox(t *testing.T) {
	t.Parallel()
	const key, otherKey = "the-key-of-deerflow", "the-key-of-another"
	address, asked := fmt.Sprintf("127.0.0.1:%d", unusedPort(t)), lab.NewHost(t, "asked")
	home := lab.NewHome(t)
	dir := home.Mkdir(t, "deer-flow")
	home.WriteConfig(t, "home/config.yaml", lab.Set("launcher.clients_listen", address), lab.Set("launcher.deerflow_dir", dir),
		lab.Set("sandbox.provisioner_api_key", key), lab.Set("launcher.clients", []map[string]string{{"name": "other", "key": otherKey}}))
	home.List(t) // starts the daemon
	call := func(want int, method, path, key, body string) string {
		t.Helper()
		status, reply := callURL(t, method, "http://"+address+"/api/sandboxes"+path, key, body)
		if status != want {
			t.Fatalf("%s %s: got %d %s", method, path, status, reply)
		}
		return reply
	}

	const lark = "/mnt/integrations/lark-cli/config"
	var made struct {
		URL string `json:"sandbox_url"`
	}
	lab.Check(t, json.Unmarshal([]byte(call(http.StatusOK, "POST", "", key, fmt.Sprintf(`{"sandbox_id": "s", "user_id": "u", "thread_id": "t", "extra_mounts": [
		{"host_path": "%[1]s/lark/locks", "container_path": "%[2]s/locks"},
		{"host_path": "%[1]s/lark", "container_path": "%[2]s", "read_only": true}]}`, dir, lark))), &made))
	awaitStatus(t, http.StatusOK, made.URL+"/v1/sandbox")
	client := aio.NewClient(loopback.Transport, made.URL, nil)
	defer client.Close()
	useSandbox(t, client, "/mnt/user-data/outputs")
	if text, err := os.ReadFile(dir + "/users/u/threads/t/user-data/outputs/note.txt"); len(text) == 0 {
		t.Errorf("the gateway does not see the output: %v", err)
	}
	wantOutput(t, client, aio.Command{Line: "echo [$(for d in /mnt/skills/public " + lark + "{,/locks}; do test -w $d; echo $?; done)]"}, "[1 1 0]")

	startWatch(t, home)
	held := make(chan struct{})
	go func() {
		defer close(held)
		wantOutput(t, client, aio.Command{Line: "curl -sS https://" + asked.Name}, "hello from")
	}()
	prompt := promptFor(t, home, asked, 1)
	asked.WantSilence(t)
	home.Run(t, "approve", prompt.ID).OK()
	<-held

	home.Run(t, "stop").OK()
	home.List(t)
	call(http.StatusNotFound, "GET", "/s", otherKey, "")
	call(http.StatusOK, "DELETE", "/s", otherKey, "")
	if reply := call(http.StatusOK, "GET", "", otherKey, ""); !strings.Contains(reply, `"count":0`) {
		t.Errorf("another key lists %s", reply)
	}
	awaitStatus(t, http.StatusOK, made.URL+"/v1/sandbox")
	wantOutput(t, client, aio.Command{Line: "echo [$KEPT]"}, "[1]")

	// DeerFlow names no session, so it passes their cap of 10; and before it appends to a
	// file it reads it, and would keep any content of a failed read.
	for range 12 {
		if _, reply := callURL(t, "POST", made.URL+"/v1/shell/exec", "", `{"command": "true"}`); !strings.Contains(reply, `"exit_code":0`) {
			t.Fatalf("got %s", reply)
		}
	}
	if status, reply := callURL(t, "POST", made.URL+"/v1/file/read", "", `{"file": "/missing"}`); status != http.StatusOK || strings.Contains(reply, `"content"`) {
		t.Errorf("got %d %s", status, reply)
	}

	call(http.StatusOK, "DELETE", "/s", key, "")
	awaitStatus(t, http.StatusUnauthorized, made.URL+"/v1/sandbox")
	home.WantNothingLeft(t)
}
