package release

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"sallyport/e2e/lab"
)

// commandLines are run in order. They have the forms of arguments and of flags' values, which no help can be asked for.
const commandLines = `version
--version
init new.yaml
run -d --name box --runtime process --mode allowlist --approval deny --allow *.example.test:22 --preset pypi --secret KEY@api.test -e A=b -e KEPT -v ./shared:/shared:ro -w /tmp -p 0:8000 -- sleep 600
exec -e A=b -w /tmp --timeout 5m box -- true
exec --scope build --timeout 300 box -- true
exec box -- false
exec --timeout 1 box -- sleep 600
cp -q new.yaml box:/workspace
cp -L box:/workspace/new.yaml copy.yaml
allow --for temporary box a.test
allow --for sandbox box b.test:22
allow --for always box *.c.test
revoke box a.test
mode box open
mode box isolated
reload
reload box
ls -q --label team --state starting --state running --state released --state reconnecting --state stopped
log box -n 5 --since 10m --host test --verdict deny --kind connection,request,lookup,packets,prompt,answer,policy,gap
url --page box
ui --print --rotate
snapshot save box
snapshot restore box box
snapshot rm --client admin box
rm box
run -- true
run -- false
run --no-such-flag
exec missing -- true
ls --no-such-flag
start missing
approve missing
grants rm missing
stop`

func TestCommandLines(t *testing.T) {
	t.Parallel()
	u := newUser(t, lab.Env("KEY=a-secret-for-tests", "KEPT=1"))
	u.home.Mkdir(t, "shared")
	for line := range strings.SplitSeq(commandLines, "\n") {
		r := u.run(strings.Fields(line)...)
		u.facts.Add("launcher "+line, fmt.Sprint("exits with ", r.Code))
		if r.Code != 0 {
			t.Logf("%s: %s", line, r.Stderr)
		}
	}
	pin(t, "usage.txt", u.facts)
}

func TestRunLog(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	file := u.home.WriteFile(t, "records", "")
	r := u.run("run", "--log", file, "--fail-on-deny", "--approval", "deny", "--allow", "allowed.test", "--", "sh", "-c",
		`curl -s http://unlisted.test/; for scheme in http https; do curl -s $scheme://allowed.test/endless | head -c 1; done`)
	u.facts.Add("launcher run --fail-on-deny after a refusal", fmt.Sprint("exits with ", r.Code))
	records, err := os.ReadFile(file)
	lab.Check(t, err)
	u.printed("launcher run --log", string(records))
	u.ok("stop")
	pin(t, "run.txt", u.facts)
}
