package sudo

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

func TestOptionsEndAtTheCommand(t *testing.T) {
	for line, want := range map[string]string{
		"apt-get install -y x":          "0|apt-get install -y x|",
		"-nEH -- ls -u x":               "0|ls -u x|",
		"-unobody A=1 -g #5 env A=2":    "nobody:5|env A=2|1",
		"--user=#7 A=b=c -- ./x=y":      "7|./x=y|b=c",
		"-g wheel -p password: -S true": "1000:wheel|true|",
		"A=1 -i":                        "0||1",
	} {
		o, err := parseOptions(strings.Fields(line))
		r := o.request(caller{uid: 1000})
		if got := r.User + "|" + strings.Join(r.Args, " ") + "|" + r.Env["A"]; err != nil || got != want {
			t.Errorf("sudo %s gives %q, %v; want %q", line, got, err, want)
		}
	}
	for _, line := range []string{"", "-n", "A=1", "-u", "-x ls", "-e file", "-is"} {
		if _, err := parseOptions(strings.Fields(line)); err == nil {
			t.Errorf("sudo %s is accepted", line)
		}
	}
}

func TestAShellGetsTheWordsAsTheyWere(t *testing.T) {
	words := []string{"", "a  b", "it's", "$'x'", "$(false)", "`false`;", "*", "\\", "two\nlines", "ü", "cost$", "$ "}
	for _, shell := range []string{"sh", "bash"} {
		cmd := exec.Command(shell, "-c", shellLine(append([]string{"printf", `%s\0`, "$SET/x"}, words...)))
		cmd.Env = []string{"SET=expanded"}
		out, err := cmd.Output()
		if got := strings.Split(string(out), "\x00"); err != nil || !slices.Equal(got, slices.Concat([]string{"expanded/x"}, words, []string{""})) {
			t.Errorf("%s got %q, %v", shell, got, err)
		}
	}
}
