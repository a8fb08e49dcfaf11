package e2e

import (
	"encoding/json"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/gorilla/websocket"

	"sallyport/client/aio"
	"sallyport/e2e/lab"
	"sallyport/e2e/lab/browser"
)

// standInImage makes an image that starts as AIO's does, and is known by its entrypoint.
func standInImage(t *testing.T) string {
	t.Helper()
	name, label := lab.Unique("sallylab-aio"), lab.Label+"=stand-in" // the lab removes what has its label
	container := lab.Docker(t, "create", "--pull", "never", "--network", "none", "--label", label, "--entrypoint", "/opt/gem/run.sh", lab.Image(t))
	lab.Docker(t, "cp", "testdata/gem", container+":/opt/")
	lab.Docker(t, "commit", container, name)
	lab.Docker(t, "rm", container)
	return name
}

// loopback uses no proxy, and no connection that a restart could have ended.
var loopback = &http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: time.Minute}

func callURL(t *testing.T, method, url, key, body string) (status int, reply string) {
	t.Helper()
	req, err := http.NewRequestWithContext(t.Context(), method, url, strings.NewReader(body))
	lab.Check(t, err)
	req.Header.Set("X-API-Key", key)
	resp, err := loopback.Do(req)
	if err != nil {
		return 0, err.Error()
	}
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	lab.Check(t, err)
	return resp.StatusCode, string(text)
}

func awaitStatus(t *testing.T, want int, url string) (reply string) {
	t.Helper()
	lab.Eventually(t, url+" to say "+http.StatusText(want), func() (ok bool) {
		var status int
		status, reply = callURL(t, "GET", url, "", "")
		return status == want
	})
	return reply
}

// unusedPort returns a port that was free a moment ago.
func unusedPort(t *testing.T) int {
	l, err := net.Listen("tcp4", "127.0.0.1:0")
	lab.Check(t, err)
	defer l.Close()
	return l.Addr().(*net.TCPAddr).Port
}

func relayOf(t *testing.T, s lab.Sandbox) (relay struct{ URL, Page string }) {
	t.Helper()
	lab.Check(t, json.Unmarshal([]byte(s.Home.Run(t, "url", "--json", s.ID).OK().Stdout), &relay))
	return relay
}

func TestAIOProfile(t *testing.T) {
	t.Parallel()
	home := lab.NewHome(t, lab.Set("sandbox.image", standInImage(t)), lab.Set("sandbox.port", unusedPort(t)))
	home.Run(t, "run", "-d", "-e", "DIE=the browser crashed").WantCode(ownFailure).WantText("the browser crashed", "seccomp: unconfined")
	home.WantNothingLeft(t)
	home.Run(t, "run", "--", "sh", "-c", "id -un; curl -s localhost:8080/v1/sandbox").OK().WantText("gem\n", "uid 1000")

	started := home.Run(t, "run", "-d", "--mode", "isolated").OK().WantText("waiting for the AIO image's API")
	s := lab.Sandbox{Home: home, ID: strings.TrimSpace(started.Stdout)}
	s.Sh(t, "echo $(id -un) $HOME $PWD; touch mine").OK().WantStdout("gem /home/gem /workspace\n")
	const about = "uid 1000 in /workspace at UTC"
	relay := relayOf(t, s)
	if status, reply := callURL(t, "GET", relay.URL+"/v1/sandbox", "", ""); !strings.Contains(reply, about) {
		t.Errorf("got %d %s", status, reply)
	}
	conn, resp, err := new(websocket.Dialer).DialContext(t.Context(), "ws"+strings.TrimPrefix(relay.URL, "http")+"/v1/shell/ws", nil)
	lab.Check(t, err)
	defer resp.Body.Close()
	defer conn.Close()
	lab.Check(t, conn.WriteMessage(websocket.TextMessage, []byte("marco")))
	if _, got, err := conn.ReadMessage(); string(got) != "marco" {
		t.Errorf("the websocket gave %q, %v", got, err)
	}

	t.Run("page", func(t *testing.T) {
		if printed := home.Run(t, "url", "--page", s.ID).OK().Stdout; printed != relay.Page+"\n" {
			t.Errorf("got %q, want %q", printed, relay.Page)
		}
		p := browser.Open(t, home)
		p.Click("nav a", "Sandboxes")
		p.Click("button", "AIO page")
		lab.Eventually(t, "a tab whose script, fetch and websocket have worked", func() bool {
			tabs, err := chromedp.Targets(p.Context())
			lab.Check(t, err)
			for _, tab := range tabs {
				if tab.Title == "echo: "+about {
					if tab.CanAccessOpener || strings.Contains(tab.URL, "@") {
						t.Errorf("the tab has an opener or shows the token: %+v", tab)
					}
					return true
				}
			}
			return false
		})
	})
}

func TestRelayOutlastsTheLauncherButNotItsSandbox(t *testing.T) {
	t.Parallel()
	home := lab.NewHome(t, lab.Set("sandbox.port", unusedPort(t)))
	s := home.NewSandbox(t, "--name", "same")
	old := relayOf(t, s)
	home.Run(t, "stop").OK()
	home.List(t) // starts the daemon
	awaitStatus(t, http.StatusOK, old.URL+"/v1/sandbox")

	home.Run(t, "rm", s.ID).OK()
	later := relayOf(t, home.NewSandbox(t, "--name", s.ID))
	awaitStatus(t, http.StatusOK, later.URL+"/v1/sandbox")
	address, _, _ := strings.Cut(later.URL, "/s/")
	_, path, _ := strings.Cut(old.URL, "/s/")
	if status, reply := callURL(t, "GET", address+"/s/"+path+"/v1/sandbox", "", ""); status != http.StatusUnauthorized {
		t.Errorf("the earlier token got %d %s", status, reply)
	}
}

func TestRealAIOImage(t *testing.T) {
	image := os.Getenv("SALLYPORT_TEST_AIO_IMAGE")
	if image == "" {
		t.Skip("set SALLYPORT_TEST_AIO_IMAGE to an AIO image that the engine has")
	}
	if !lab.Shared(t) {
		t.Fatalf("set %s=1, so that the lab uses the engine that has the image", lab.SharedVar)
	}
	lab.Docker(t, "image", "inspect", image) // so that the launcher never pulls
	allowed, unlisted := lab.NewHost(t, "allowed"), lab.NewHost(t, "unlisted")
	home := lab.NewHome(t, lab.Set("sandbox.image", image), lab.Set("sandbox.profile", "aio"), lab.Set("sandbox.port", unusedPort(t)))
	s := lab.Sandbox{Home: home, ID: strings.TrimSpace(home.Run(t, "run", "-d", "--allow", allowed.Name).OK().Stdout)}
	client := aio.NewClient(loopback.Transport, relayOf(t, s).URL, nil)
	defer client.Close()
	useSandbox(t, client, "/workspace")
	wantOutput(t, client, aio.Command{Line: curl + " https://" + allowed.Name}, "hello from")
	wantOutput(t, client, aio.Command{Line: curl + " https://" + unlisted.Name + "; echo status=$?"}, "status=35")
	unlisted.WantSilence(t)
}
