package engine

import (
	"errors"
	"os"
	"strings"
	"testing"

	"sallyport/e2e/lab"
)

func TestPruneLeavesTheWorkspace(t *testing.T) {
	lab.OwnEngine(t)
	lab.NewNeighbour(t, lab.Network) // which keeps the lab's network from the prune
	allowed, home := lab.NewHost(t, "allowed"), lab.NewHome(t)
	data, other := home.Mkdir(t, "data"), home.Mkdir(t, "other")
	kept, empty := home.NewSandbox(t, "--allow", allowed.Name, "--user", "1234", "-v", data+":/data"), home.NewSandbox(t)
	kept.Sh(t, "echo work >/workspace/note").OK()
	home.Run(t, "stop").OK()
	home.Kill(t, "sandbox")
	home.Kill(t, "sidecar")
	home.Kill(t, "keeper")
	lab.Eventually(t, "the prune to take them", func() bool {
		lab.Docker(t, "system", "prune", "--force")
		return len(home.Containers(t)) == 0
	})

	awaitState(t, home, "stopped") // and the other is forgotten
	home.Run(t, "log", "--json", empty.ID).OK().WantText(`"reason":"missing"`)
	lab.Check(t, errors.Join(os.Rename(data, data+".away"), os.Symlink(other, data)))
	home.Run(t, "start", kept.ID).WantFailure().WantText("now lead to", other)
	lab.Check(t, errors.Join(os.Remove(data), os.Rename(data+".away", data)))
	home.Run(t, "start", kept.ID).OK().WantText("docker system prune", "/workspace")
	kept.Sh(t, "echo more >>/workspace/note; cat /workspace/note").WantStdout("work\nmore\n")
	kept.Sh(t, fetch, allowed).OK().WantText(greeting)

	// Even with the database gone too. An empty workspace makes no orphan.
	empty = home.NewSandbox(t)
	home.Run(t, "stop").OK()
	lab.Docker(t, "rm", "--force", string(kept.Container(t, "sandbox")), string(empty.Container(t, "sandbox")))
	lab.Check(t, os.Remove(home.Dir+"/state.db"))
	awaitState(t, home, "orphaned")
	home.Run(t, "cp", kept.ID+":note", "-").OK().WantText("work\nmore\n")
	home.Run(t, "cp", kept.ID+":/tmp", "-").WantFailure().WantText("only /workspace is left")
	home.Run(t, "rm", kept.ID).OK()
	lab.Eventually(t, "every workspace to go", func() bool {
		return strings.TrimSpace(lab.Docker(t, "volume", "ls", "--quiet", "--filter", "label=sallyport.path="+home.Dir)) == ""
	})
	home.WantNothingLeft(t)
}

func TestSandboxFollowsTheMachinesNetwork(t *testing.T) {
	lab.OwnEngine(t) // and so an /etc of its own
	const resolvConf = "/etc/resolv.conf"
	working, err := os.ReadFile(resolvConf)
	lab.Check(t, err)
	move := func() { lab.Check(t, os.WriteFile(resolvConf, working, 0o644)) }
	t.Cleanup(move)
	lab.Check(t, os.WriteFile(resolvConf, []byte("nameserver 127.0.0.9\n"), 0o644)) // where nothing answers

	allowed, home := lab.NewHost(t, "allowed"), lab.NewHome(t)
	s := home.NewSandbox(t, "--allow", allowed.Name)
	s.Sh(t, fetch, allowed).WantFailure()
	online := func() bool { return strings.Contains(s.Sh(t, fetch, allowed).Stdout, greeting) }
	move()
	lab.Eventually(t, "the sandbox to use the new DNS server", online)

	lab.Docker(t, "network", "disconnect", "--force", "sallyport-uplink", string(s.Container(t, "sidecar")))
	lab.Docker(t, "network", "rm", "sallyport-uplink")
	lab.Eventually(t, "the sandbox to have an uplink again", online)
}
