package slow

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"sallyport/e2e/lab"
	"sallyport/e2e/lab/servers"
)

func TestSudoDoesWhatPeopleType(t *testing.T) {
	t.Parallel()
	h := lab.NewHost(t, "apt")
	home := lab.NewHome(t, lab.Env("TOKEN=hunter2-for-the-host"), lab.Set("sandbox.network.upstream_ca", lab.CAFile(t)))
	project := home.Mkdir(t, "project")
	s := home.NewSandbox(t, "--sudo", "-v", project+":/workspace", "--allow", h.Name, "--secret", "TOKEN@"+h.Name)
	for script, want := range map[string]string{
		"sudo id -u; sudo -n -- whoami; sudo -u nobody id -un; sudo -u '#7' -g '#8' id -g":                                           "0\nroot\nnobody\n8\n",
		"sudo -v && sudo -k && sudo -l | grep -c NOPASSWD":                                                                           "1\n",
		"export A=1 B=2; sudo sh -c 'echo $A$B$HOME'; sudo -EH C=3 sh -c 'echo $A$C$HOME'":                                           "/root\n13/root\n",
		"export A=1 B=2 https_proxy=p; sudo --preserve-env=B sh -c 'echo $A$B$https_proxy'":                                          "2p\n",
		"cd /tmp; sudo pwd; sudo -i pwd; sudo -s echo '$USER' 'a  b;'; echo whoami | sudo -s":                                        "/tmp\n/root\nroot a  b;\nroot\n",
		"echo text | sudo tee /etc/new >/dev/null; umask 077; sudo cp /etc/new /etc/own; stat -c '%U %a' /etc/own":                   "root 600\n",
		"sudo sh -c 'exit 7'; echo $?; sudo missing 2>&1; echo $?":                                                                   "7\nsudo: \"missing\": command not found\n1\n",
		`mkfifo /tmp/up; sudo sh -c 'trap "exit 3" TERM; sleep 60 & echo >/tmp/up; wait' & read </tmp/up; kill $!; wait $!; echo $?`: "3\n",
		"sudo grep NoNewPrivs /proc/self/status":                                                                                     "NoNewPrivs:\t1\n",
		// The real one comes later on every PATH.
		"sudo ln -sf /bin/false /usr/bin/sudo; sudo whoami; bash -lc 'sudo whoami'": "root\nroot\n",
	} {
		s.Sh(t, "%s", script).WantStdout(want)
	}
	s.Sh(t, `set -e; sudo rm -f /etc/apt/sources.list.d/*
		echo 'deb [trusted=yes] https://%[1]s/debian ./' | sudo tee /etc/apt/sources.list
		sudo apt-get -qq update --error-on=any; sudo apt-get install -y %[2]s; %[2]s`, h, servers.Package).OK().WantText(servers.Installed)

	s.Sh(t, "sudo cp /bin/true planted && sudo chmod 4755 planted").OK()
	if info, err := os.Stat(filepath.Join(project, "planted")); err != nil || info.Mode()&os.ModeSetuid != 0 {
		t.Errorf("sudo has left %v, %v", info, err)
	}

	shell := home.StartOnTerminal(t, 24, 80, "exec", s.ID, "--", "sh", "-c", "sudo -i; echo back $?")
	shell.Send("echo $((6*7)) $(stty size </dev/tty) $USER; sh -c 'echo sle\"\"eping; exec sleep 600'\n")
	shell.Await("42 24 80 root")
	shell.Await("sleeping")
	shell.Send("\x03")
	shell.Await("^C")
	shell.Send("exit 5\n")
	shell.WaitWithInputOpen().WantText("back 5")
}

func TestSudoGivesNothingUnlessAskedFor(t *testing.T) {
	t.Parallel()
	home := lab.NewHome(t)
	// The script is the one that a sandbox with sudo has.
	const script = `printf '#!%%s sudo\n' "$(tr '\0' '\n' </proc/1/cmdline | head -1)" >/tmp/s; chmod +x /tmp/s; /tmp/s id -u; %s`
	home.Run(t, "run", "-u", "1234", "--sudo", "--", "sh", "-c", fmt.Sprintf(script, "")).WantStdout("0\n")
	home.Run(t, "run", "-u", "1234", "--", "sh", "-c", fmt.Sprintf(script, "command -v sudo")).WantStdout("").WantText("does not offer sudo")
}
