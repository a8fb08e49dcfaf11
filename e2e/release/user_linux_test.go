package release

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"sallyport/e2e/lab"
	"sallyport/e2e/release/shape"
)

const clientKey = "a-client-key-for-tests"

// A user has a home and the launcher under test, and collects facts about what it does.
type user struct {
	t     *testing.T
	home  *lab.Home
	facts shape.Facts
	// Once the daemon runs, admin calls launcher.listen and client calls clients_listen.
	admin, client caller
}

func newUser(t *testing.T, options ...lab.Option) *user {
	return &user{t: t, home: lab.NewHome(t, options...), facts: shape.Facts{}}
}

func (u *user) start(args ...string) *lab.Process {
	u.t.Helper()
	return u.home.StartProgram(u.t, program(u.t, "launcher"), args...)
}

func (u *user) run(args ...string) lab.Result {
	u.t.Helper()
	return u.start(args...).Wait()
}

// ok runs a command line, split at spaces, and returns its output.
func (u *user) ok(line string, more ...string) string {
	u.t.Helper()
	return u.run(append(strings.Fields(line), more...)...).OK().Stdout
}

// sh runs a bash script in a sandbox.
func (u *user) sh(id, script string) lab.Result {
	u.t.Helper()
	return u.run("exec", id, "--", "bash", "-c", script)
}

// printed adds the shape of each JSON value that a command printed.
func (u *user) printed(command, output string) {
	u.t.Helper()
	for _, value := range decodeAll(u.t, output) {
		u.facts.AddReply(command+" output", value)
	}
}

// json runs a command with --json, and adds the shape of what it prints.
func (u *user) json(command string, args ...string) {
	u.t.Helper()
	u.printed("launcher "+command+" --json", u.ok(command+" --json", args...))
}

var lastPort atomic.Int32

// freeAddress returns a loopback address that no other test has. The lab's network is its own.
func freeAddress() string { return fmt.Sprintf("127.0.0.1:%d", 20000+lastPort.Add(1)) }

// serve starts the daemon with a client named ci, and waits for it.
func (u *user) serve(options ...lab.Option) {
	u.t.Helper()
	listen, clientsListen := freeAddress(), freeAddress()
	u.home.WriteConfig(u.t, "home/config.yaml", append([]lab.Option{
		lab.Set("launcher.listen", listen), lab.Set("launcher.clients_listen", clientsListen),
		lab.Set("launcher.clients", []map[string]any{{"name": "ci", "key": clientKey}}),
	}, options...)...)
	daemon := u.start("serve", "-c", here+"home/config.yaml")
	u.t.Cleanup(func() {
		u.run("stop")
		if u.t.Failed() {
			u.t.Logf("the daemon: %s", daemon.Output())
		}
	})
	lab.Eventually(u.t, "the daemon", func() bool {
		if r := daemon.Output(); r.Code >= 0 {
			u.t.Fatalf("the daemon has ended: %s", r)
		}
		reply, err := httpClient.Get("http://" + clientsListen + "/v1/openapi.json")
		return err == nil && reply.Body.Close() == nil
	})
	token, err := os.ReadFile(filepath.Join(u.home.Dir, "token"))
	lab.Check(u.t, err)
	u.admin = caller{t: u.t, facts: u.facts, base: "http://" + listen, header: http.Header{"Authorization": {"Bearer " + strings.TrimSpace(string(token))}}}
	u.client = caller{t: u.t, facts: u.facts, base: "http://" + clientsListen, header: http.Header{"X-Api-Key": {clientKey}}}
}

// here is the launcher's working directory, by a name that is the same on every machine.
// A stored home holds the paths of its config files.
const here = "/proc/self/cwd/"

// decodeAll decodes a series of JSON values, which must not be empty.
func decodeAll(t *testing.T, text string) (values []any) {
	t.Helper()
	for decoder := json.NewDecoder(strings.NewReader(text)); ; {
		var value any
		if err := decoder.Decode(&value); errors.Is(err, io.EOF) && len(values) > 0 {
			return values
		} else if err != nil {
			t.Fatalf("want JSON (%v), got %.2000q", err, text)
		}
		values = append(values, value)
	}
}

func decode(t *testing.T, text string) any {
	t.Helper()
	return decodeAll(t, text)[0]
}

// field returns what is at a path of names and indexes in decoded JSON, and ends the test if nothing is.
func field[T any](t *testing.T, value any, path ...any) T {
	t.Helper()
	found := value
	for _, step := range path {
		object, _ := found.(map[string]any)
		list, _ := found.([]any)
		if i, ok := step.(int); ok && i < len(list) {
			found = list[i]
		} else {
			found = object[fmt.Sprint(step)]
		}
	}
	typed, ok := found.(T)
	if !ok {
		t.Fatalf("want a %T at %v in %v", typed, path, value)
	}
	return typed
}
