package record

import (
	"strings"
	"testing"
)

func TestMaskCommand(t *testing.T) {
	known := []string{"known value", "known value, and longer", "it's known", "two\nlines"}
	for command, want := range map[string]string{
		"git push -u origin main && ls -d /tmp/a?b":               "git push -u origin main && ls -d /tmp/a?xxxxx",
		"python -u -m pytest -k 'slow and not flaky' --maxfail=1": "python -u -m pytest -k 'slow and not flaky' --maxfail=1",
		"echo known value, and longer; echo known value":          "echo xxxxx; echo xxxxx",
		"echo two\nlines":                                                         "echo xxxxx",
		"cat >.env <<E\npw\nE":                                                    "cat >.env <<E ...",
		`A=1 B_2="x y" make; export C='z'`:                                        "A=xxxxx B_2=xxxxx make; export C=xxxxx",
		"git clone https://me:p@ss@forge.test/a.git":                              "git clone https://xxxxx@forge.test/a.git",
		"open 'https://a.test/b?sig=pw&c=d' 'http://a.test?pw'":                   "open 'https://a.test/b?xxxxx' 'http://a.test?xxxxx'",
		"tool --password pw --api-key=pw -token 'p w' --name n":                   "tool --password xxxxx --api-key=xxxxx -token xxxxx --name n",
		`http a.test 'Authorization: Bearer pw' '{"secret": "pw"}'`:               `http a.test 'Authorization: Bearer xxxxx' '{"secret": xxxxx}'`,
		CommandLine([]string{"env", "A=p w", "B=p w", "make"}):                    "env 'A=xxxxx' 'B=xxxxx' make",
		CommandLine([]string{"env", `A=p"w`, "B=p'w", "tool", "--password=p w"}):  "env 'A=xxxxx' 'B=xxxxx' tool '--password=xxxxx'",
		`env "A=p'w" "B=p\"w" tool "--token=p w" n`:                               `env "A=xxxxx" "B=xxxxx" tool "--token=xxxxx" n`,
		"curl -sH 'X-A: pw' -u me:pw -dpw --data-raw \"p w\" --json=pw a.test/ok": "curl -sH xxxxx -u xxxxx -dxxxxx --data-raw xxxxx --json=xxxxx a.test/ok",
		"login ghp_0123456789abcdefghijklmnop a_long_name_without_any_digits":     "login xxxxx a_long_name_without_any_digits",
		CommandLine([]string{"echo", "it's known", ""}):                           "echo 'xxxxx' ''",
		CommandLine([]string{"curl", "-H", "X-A: p w", "a.test"}):                 "curl -H xxxxx a.test",
		CommandLine([]string{"bash", "-lc", "curl -H 'X-A: p w' a.test"}):         "bash -lc curl -H xxxxx a.test",
	} {
		if got := MaskCommand(command, known); got != want {
			t.Errorf("%s\n got %s\nwant %s", command, got, want)
		}
	}
	if got := MaskCommand(strings.Repeat("x ", 1<<20), nil); len(got) > maxCommand {
		t.Errorf("%d bytes are kept", len(got))
	}
}
