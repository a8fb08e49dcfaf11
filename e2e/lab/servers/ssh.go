package servers

import (
	"fmt"
	"io"
	"net"
	"os/exec"
	"strings"

	"golang.org/x/crypto/ssh"
)

// serveSSH lets any user in without a key, to fetch from or push to a repository.
func (w *world) serveSSH(l net.Listener) error {
	key, err := ssh.NewSignerFromKey(w.ca.leafKey)
	if err != nil {
		return err
	}
	config := &ssh.ServerConfig{NoClientAuth: true}
	config.AddHostKey(key)
	for {
		conn, err := l.Accept()
		if err != nil {
			return err
		}
		go func() {
			defer conn.Close()
			_, channels, requests, err := ssh.NewServerConn(conn, config)
			if err != nil {
				return
			}
			go ssh.DiscardRequests(requests)
			for offer := range channels {
				go w.sshSession(conn, offer)
			}
		}()
	}
}

func (w *world) sshSession(conn net.Conn, offer ssh.NewChannel) {
	channel, requests, err := offer.Accept()
	if err != nil {
		return
	}
	defer channel.Close()
	for request := range requests {
		var payload struct{ Command string }
		isCommand := request.Type == "exec" && ssh.Unmarshal(request.Payload, &payload) == nil
		_ = request.Reply(isCommand, nil)
		if !isCommand {
			continue
		}
		w.arrived(SSH, conn.RemoteAddr(), conn.LocalAddr(), payload.Command)
		var exit struct{ Status uint32 }
		if err := w.runGit(conn.LocalAddr(), payload.Command, channel); err != nil {
			fmt.Fprintln(channel.Stderr(), err)
			exit.Status = 1
		}
		_, _ = channel.SendRequest("exit-status", false, ssh.Marshal(exit))
		return
	}
}

// runGit runs a command like "git-upload-pack 'name.git'".
func (w *world) runGit(local net.Addr, command string, channel ssh.Channel) error {
	program, quoted, _ := strings.Cut(command, " ")
	path := gitPath.FindStringSubmatch(strings.Trim(quoted, "'"))
	if path == nil || program != "git-upload-pack" && program != "git-receive-pack" {
		return fmt.Errorf("the lab runs only git, not %q", command)
	}
	dir, err := w.repository(local, path[1])
	if err != nil {
		return err
	}
	cmd := exec.Command(program, dir)
	cmd.Stdout, cmd.Stderr = channel, channel.Stderr()
	stdin, err := cmd.StdinPipe() // with cmd.Stdin, Run would wait for the client to finish first
	if err != nil {
		return err
	}
	go func() {
		_, _ = io.Copy(stdin, channel)
		_ = stdin.Close()
	}()
	return cmd.Run()
}
