package e2e

import (
	"bytes"
	"crypto/ed25519"
	"errors"
	"fmt"
	"io"
	"net"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"

	"sallyport/e2e/lab"
)

// startSSHAgent starts an ssh-agent of the home's user, with one new key.
func startSSHAgent(t *testing.T, home *lab.Home) (socket string, key ssh.PublicKey) {
	t.Helper()
	socket = filepath.Join(home.Mkdir(t, "agent"), "socket")
	home.StartProgram(t, lab.Need(t, "ssh-agent"), "-D", "-a", socket)
	var conn net.Conn
	var err error
	lab.Eventually(t, "the ssh-agent", func() bool {
		conn, err = net.Dial("unix", socket)
		return err == nil
	})
	defer conn.Close()
	public, private, _ := ed25519.GenerateKey(nil)
	lab.Check(t, agent.NewClient(conn).Add(agent.AddedKey{PrivateKey: private}))
	key, err = ssh.NewPublicKey(public)
	lab.Check(t, err)
	return socket, key
}

// serveGitToKey serves one empty repository over ssh on the loopback, to the holder of key alone.
func serveGitToKey(t *testing.T, key ssh.PublicKey) (port int) {
	t.Helper()
	git, repository := lab.Need(t, "git"), t.TempDir()
	lab.Start(t, git, "init", "-q", "--bare", repository).Wait().OK()
	config := &ssh.ServerConfig{PublicKeyCallback: func(_ ssh.ConnMetadata, offered ssh.PublicKey) (*ssh.Permissions, error) {
		if !bytes.Equal(offered.Marshal(), key.Marshal()) {
			return nil, errors.New("unknown key")
		}
		return &ssh.Permissions{}, nil
	}}
	_, private, _ := ed25519.GenerateKey(nil)
	hostKey, err := ssh.NewSignerFromKey(private)
	lab.Check(t, err)
	config.AddHostKey(hostKey)
	l, err := net.Listen("tcp4", "127.0.0.1:0")
	lab.Check(t, err)
	t.Cleanup(func() { _ = l.Close() })
	go func() {
		for conn, err := l.Accept(); err == nil; conn, err = l.Accept() {
			go runOverSSH(conn, config, exec.Command(git, "upload-pack", repository))
		}
	}()
	return l.Addr().(*net.TCPAddr).Port
}

// runOverSSH runs cmd for a client that logs in, whatever it asks for.
func runOverSSH(conn net.Conn, config *ssh.ServerConfig, cmd *exec.Cmd) {
	defer conn.Close()
	_, offers, global, err := ssh.NewServerConn(conn, config)
	if err != nil {
		return
	}
	go ssh.DiscardRequests(global)
	for offer := range offers {
		channel, requests, err := offer.Accept()
		if err != nil {
			return
		}
		for request := range requests {
			if _ = request.Reply(true, nil); request.Type == "exec" {
				break
			}
		}
		stdin, _ := cmd.StdinPipe()
		go func() { _, _ = io.Copy(stdin, channel) }()
		if cmd.Stdout = channel; cmd.Run() == nil {
			_, _ = channel.SendRequest("exit-status", false, make([]byte, 4))
		}
		_ = channel.Close()
	}
}

func TestForwardedSSHAgent(t *testing.T) {
	t.Parallel()
	home := lab.NewHome(t)
	socket, key := startSSHAgent(t, home)
	port := serveGitToKey(t, key)
	clone := fmt.Sprintf(`cd "$(mktemp -d)" && GIT_SSH_COMMAND='ssh -o BatchMode=yes -o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null' \
		git clone -q ssh://git@host.docker.internal:%d/work.git`, port)
	home.WriteConfig(t, "home/config.yaml", lab.Set("sandbox.network.host_ports", []int{port}))

	wantOneMessage(t, home.Run(t, "run", "--ssh-agent", "--", "true"), "SSH_AUTH_SOCK is not set")
	home.Run(t, "ls").OK() // the daemon starts with no agent in its environment
	lab.Env("SSH_AUTH_SOCK=" + socket)(home)
	home.Run(t, "run", "--", "bash", "-c", clone).WantFailure().WantText("Permission denied (publickey)")
	home.Run(t, "run", "--ssh-agent", "--user", "nobody", "--", "bash", "-c", clone).WantCode(0)

	s := home.NewSandbox(t, "--ssh-agent")
	wantKey := func() { t.Helper(); s.Sh(t, "ssh-add -l").OK().WantText(ssh.FingerprintSHA256(key)) }
	s.Sh(t, "ssh-add -D").WantFailure()
	s.Sh(t, `ssh-keygen -q -t ed25519 -N "" -f /tmp/key && ssh-add /tmp/key`).WantFailure().WantText("agent refused")
	s.Sh(t, "for i in $(seq 80); do ssh-add -l & done | wc -l").WantStdout("80\n")

	old := s.Container(t, "sidecar")
	lab.Docker(t, "kill", string(old))
	lab.Eventually(t, "a new sidecar", func() bool { return s.Container(t, "sidecar") != old })
	wantKey()
	home.Run(t, "stop").OK()
	s.Sh(t, "%s", clone).WantCode(0)

	home.Run(t, "mode", s.ID, "isolated").OK()
	s.Sh(t, "ssh-add -l").WantFailure()
	home.Run(t, "mode", s.ID, "allowlist").OK()
	wantKey()
	log := home.Run(t, "log", s.ID, "--host", "ssh-agent").OK().WantText("sign "+ssh.FingerprintSHA256(key), "remove", "add", "[isolated]")
	if strings.Count(log.Stdout, "sign SHA256") != 1 {
		t.Errorf("want one signature in %s", log)
	}
}

func TestSSHAgentRefusalsAndWarnings(t *testing.T) {
	t.Parallel()
	home := lab.NewHome(t)
	keys, project := home.Mkdir(t, ".ssh"), home.Mkdir(t, "project")
	lab.Env("SSH_AUTH_SOCK=" + filepath.Join(project, "socket"))(home)
	wantOneMessage(t, home.Run(t, "run", "--ssh-agent"), "no agent answers")
	wantOneMessage(t, home.Run(t, "run", "--ssh-agent", "--mode", "isolated"), "nothing leaves an isolated sandbox")
	wantOneMessage(t, home.Run(t, "run", "--ssh-agent", "-v", project+":/project:ro"), "holds the agent's own socket")

	for source, want := range map[string]bool{
		keys: true, home.WriteFile(t, ".ssh/id", ""): true, home.WriteFile(t, ".ssh/known_hosts", ""): false, project: false,
	} {
		r := home.Run(t, "run", "--name", "!", "-v", source+":/shown:ro").WantText("cannot name a sandbox") // which saves making one
		if strings.Contains(r.Stderr, "copy what is in ~/.ssh") != want {
			t.Errorf("want a warning: %v, from %s", want, r)
		}
	}
}
