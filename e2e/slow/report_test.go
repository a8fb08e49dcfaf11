package slow

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"sallyport/api"
	"sallyport/e2e/lab"
)

func reportOf(t *testing.T, h *lab.Home, args ...string) (r api.Report) {
	t.Helper()
	lab.Check(t, json.Unmarshal([]byte(h.Run(t, append([]string{"report", "--json"}, args...)...).OK().Stdout), &r))
	return r
}

func TestReportOfARunThatIsGone(t *testing.T) {
	t.Parallel()
	const value = "the-value-of-the-token"
	allowed, keyed, asked, refused := lab.NewHost(t, "allowed"), lab.NewHost(t, "keyed"), lab.NewHost(t, "asked"), lab.NewHost(t, "refused")
	home := lab.NewHome(t, lab.Env("TOKEN="+value), lab.TrustOrigins(t))
	source, logFile := home.Mkdir(t, "source"), filepath.Join(home.Mkdir(t, "out"), "log.jsonl")
	home.Run(t, "run", "--name", "job", "--allow", allowed.Name, "--", "curl", "-sSf", "https://"+allowed.Name+"/").OK()
	first := reportOf(t, home, "job")

	run := home.Start(t, "run", "--name", "job", "--log", logFile, "-v", source+":/source:ro", "-e", "NOTE=a-private-note",
		"--allow", allowed.Name, "--secret", "TOKEN@"+keyed.Name, "--", "sh", "-c", "echo ready; read -r line; exit 7", value)
	run.Await("ready")
	s := lab.Sandbox{Home: home, ID: "job"}
	s.Sh(t, "head -c 300000 /dev/zero | curl -sSf -T - -H 'X-Key: a-header' https://%s/digest?a-query", allowed).OK()
	s.Sh(t, "curl -s https://%s/; curl -s https://%s/", asked, refused)
	for _, p := range uploadPrompts(t, home) {
		home.Run(t, map[string]string{asked.Name: "approve", refused.Name: "deny"}[p.Host], p.ID).OK()
	}
	run.Send("\n")
	run.Wait().WantCode(7)
	home.Run(t, "stop").OK()

	r := reportOf(t, home, "job")
	if r.Instance == first.Instance || r.Removed.IsZero() || len(r.Gaps)+len(r.Notes) > 0 || len(r.Hosts) != 1 || r.Hosts[0].Connections != 1 {
		t.Fatalf("the report is %+v", r)
	}
	wantBetween(t, "the most that was sent", *r.Hosts[0].AtMost, 300_000, 310_000)
	if i := slices.IndexFunc(r.Events, func(e api.Record) bool { return e.Kind == api.RecordExit }); i < 0 || *r.Events[i].ExitCode != 7 {
		t.Errorf("its events are %+v", r.Events)
	}
	if again := reportOf(t, home, "job", "--instance", first.Instance); again.Hosts[0].Sent != first.Hosts[0].Sent || len(again.Access) != len(first.Access) {
		t.Errorf("the first one's report has become %+v", again)
	}
	home.Run(t, "report").OK().WantText(first.Instance, r.Instance)
	home.Run(t, "report", "nobody").WantFailure().WantText("no such sandbox")

	text := home.Run(t, "report", "job").OK().WantText(source, "read-only", "NOTE", "TOKEN", keyed.Name, allowed.Name, refused.Name,
		"by admin via the command line", "head -c 300000", "code 7", "--list").Stdout
	log := home.Run(t, "log", "job").OK().WantText(" start ", " command ", " mount ", " secret ", " exit ", " removal ").Stdout
	wantNoText(t, text+log, value, "a-private-note", "a-header", "a-query")

	written, err := os.ReadFile(logFile)
	lab.Check(t, err)
	wantNoText(t, string(written)+home.Run(t, "log", "job", "--json").OK().Stdout, `"start"`, `"command"`, `"mount"`, `"secret"`, `"exit"`)
	if all := home.Run(t, "log", "job", "--json", "--life").OK().Stdout; !strings.Contains(all, `"exit_code":7`) {
		t.Errorf("--life printed %s", all)
	}
}

// A tool preset writes to the log before the sandbox has a sidecar.
func TestReportFollowsASandboxWithAToolPresetFromItsStart(t *testing.T) {
	t.Parallel()
	home := lab.NewHome(t)
	home.Run(t, "run", "--name", "box", "--preset", "apt", "--", "true").OK()
	if r := reportOf(t, home, "box"); len(r.Notes) > 0 {
		t.Errorf("the report has the notes %q", r.Notes)
	}
}
