package release

import (
	"regexp"
	"strings"
	"syscall"
	"testing"

	"sallyport/e2e/lab"
)

// TestTraffic follows prompts, grants and records through the websocket, the routes, --json and the metrics.
func TestTraffic(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.serve()
	watch := u.start("watch", "--json")
	watch.AwaitStderr("watching for prompts")
	h := u.startHistory(19100)
	h.answer(func() {
		u.json("prompts")
		u.admin.text(200, "GET /v1/prompts", "")
		u.admin.text(200, "GET /v1/sandboxes/{box}/network", "")
		u.admin.dial("GET /v1/events?observe=true").await(`{"type": "prompt"}`)
	})
	watch.Await("yes.test")
	watch.Signal(syscall.SIGTERM)
	u.printed("launcher watch --json", watch.Wait().OK().Stdout)
	h.changePolicy()
	h.sendTraffic(func() {
		u.json("log --open", "box")
		u.admin.text(200, "GET /v1/sandboxes/{box}/connections", "")
	})
	h.loseRecords()
	h.events.await(`{"type": "record", "kind": "packets"}`)
	h.events.await(`{"type": "record", "kind": "request", "host": "slow.test"}`)
	u.admin.text(200, "POST /v1/sandboxes/{box}/run_bash", `{"command": "curl -s http://denied.test/"}`)
	u.admin.text(200, "POST /v1/sandboxes/{box}/exec/stream", `{"command": "curl -s http://denied.test/ >/dev/null; sleep 0.01"}`)

	u.readPolicy()
	u.readLog()
	u.addMetrics(u.admin.text(200, "GET /metrics", ""))
	u.ok("snapshot save box saved")
	u.json("snapshot ls")
	u.json("url", "box")
	u.json("doctor")

	h.end("box")
	u.json("ls")
	u.admin.text(200, "POST /v1/sandboxes/{box}/start", "")
	u.client.text(201, "POST /v1/sandboxes", `{"id": "job", "labels": {"team": "a"}}`)
	u.json("ls")
	_, held := h.ask("unanswered.test", "/")
	u.ok("rm box job")
	held.Wait()
	h.events.await(`{"type": "prompt_closed", "outcome": "withdrawn"}`)
	h.events.await(`{"type": "sandbox_removed"}`)
	pin(t, "traffic.txt", u.facts)
}

func (u *user) readPolicy() {
	u.json("grants")
	u.admin.text(200, "GET /v1/sandboxes/{box}/policy", "")
	first := field[string](u.t, u.admin.json(200, "GET /v1/grants", ""), "grants", 0, "id")
	u.admin.all("/v1/", []call{
		{204, "DELETE grants/{" + first + "}", ""},
		{404, "DELETE grants/{" + first + "}", ""},
		{400, "PUT sandboxes/{box}/mode", `{"mode": "none"}`},
	})
	u.awaitRecord(`"reason": "grant_removed"`)
}

func (u *user) readLog() {
	u.json("log")
	u.admin.all("/v1/", []call{
		{200, "GET log?limit=1000", ""},
		{200, "GET log?sandbox=box&host=denied&verdict=deny&kind=lookup&since=2020-01-01T00:00:00Z&after=1&before=1000&wait=1", ""},
	})
	lab.Eventually(u.t, "bytes by host", func() bool { return len(field[[]any](u.t, u.admin.json(200, "GET /v1/traffic", ""), "series")) > 0 })
	u.admin.text(200, "GET /v1/traffic?sandbox=box&seconds=3600", "")
}

var (
	metricType   = regexp.MustCompile(`(?m)^# TYPE (sallyport_\w+) (\w+)`)
	metricLabels = regexp.MustCompile(`(?m)^(sallyport_\w+)\{(.*)\}`)
)

func (u *user) addMetrics(text string) {
	for _, m := range metricType.FindAllStringSubmatch(text, -1) {
		u.facts.Add("metric "+m[1], m[2])
	}
	for _, m := range metricLabels.FindAllStringSubmatch(text, -1) {
		for label := range strings.SplitSeq(m[2], ",") {
			u.facts.Add("metric "+m[1], "label "+label)
		}
	}
}
