package slow

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"sallyport/api"
	"sallyport/api/commands"
	"sallyport/api/files"
	"sallyport/client"
	"sallyport/e2e/lab"
)

func TestFileRoutesReachWhatACommandDoes(t *testing.T) {
	t.Parallel()
	home, ctx := lab.NewHome(t), t.Context()
	project := home.Mkdir(t, "project")
	home.WriteFile(t, "project/.env", "hidden-secret")
	s := home.NewSandbox(t, "-v", project+":/workspace", "--hide", ".env")
	box := client.ForHome(home.Dir).Sandbox(s.ID)
	wide := box.Files().WithReach(files.ReachSandbox)
	works := func(user, script string) bool {
		result, err := box.Exec(ctx, commands.ExecRequest{Command: script, User: user, YieldMS: new(int64(60_000))})
		lab.Check(t, err)
		return *result.ExitCode == 0
	}
	s.Sh(t, "cd /tmp; echo old >locked; chmod 444 locked; echo old >target; ln -s target link; cp /bin/true planted; chmod 4755 planted").OK()

	for _, user := range []string{"", "root"} {
		for _, name := range []files.Path{"/tmp/locked", "/tmp/link", "/etc/hosts", "/etc/new", "/dev/null", "/dev/shm/a", ".env", "/proc/1/mem", "/tmp", "/proc/sys/kernel/hostname"} {
			_, err := wide.Write(ctx, files.WriteRequest{Path: name, User: user}, strings.NewReader("127.0.0.1 localhost\n"))
			if shell := works(user, fmt.Sprintf("echo 127.0.0.1 localhost >%s", name)); shell != (err == nil) {
				t.Errorf("writing %s as %q: a shell can (%v), and the route gives %v", name, user, shell, err)
			}
		}
		for _, name := range []files.Path{"/etc/shadow", "/etc/hosts", "/proc/mounts", ".env", "/proc/1/environ", "/proc/1/maps", "/proc/1/root/etc/hosts", "/proc/1/cmdline"} {
			got, err := wide.Read(ctx, files.ReadRequest{Path: name, User: user})
			if shell := works(user, fmt.Sprintf("cat %s", name)); shell != (err == nil) || strings.Contains(got.Content, "hidden-secret") {
				t.Errorf("reading %s as %q: a shell can (%v), and the route gives %.80q, %v", name, user, shell, got.Content, err)
			}
		}
	}
	if err := wide.Rename(ctx, files.RenameRequest{Path: ".env", To: "/tmp/env", User: "root"}); err == nil {
		t.Error("a hidden file was moved")
	}

	// Neither a folder of the image nor a move into a mount is a rename for the kernel.
	lab.Check(t, wide.Rename(ctx, files.RenameRequest{Path: "/etc/skel", To: "/etc/moved", User: "root"}))
	s.Sh(t, "test -f /etc/moved/.bashrc && ! test -e /etc/skel").OK()
	lab.Check(t, wide.Rename(ctx, files.RenameRequest{Path: "/tmp/planted", To: "planted", User: "root"}))
	if info, err := os.Stat(filepath.Join(project, "planted")); err != nil || info.Mode() != 0o755 {
		t.Errorf("the host has %v, %v", info, err)
	}
	if _, err := box.Files().Stat(ctx, files.StatRequest{Path: "/tmp"}); !errors.Is(err, files.InvalidPath) {
		t.Errorf("without a reach: %v", err)
	}
}

func TestOwnersStayInTheSandboxAndPortsAreTunnelled(t *testing.T) {
	t.Parallel()
	home, ctx := lab.NewHome(t, lab.AsRoot(t)), t.Context()
	s := home.NewSandbox(t)
	box := client.ForHome(home.Dir).Sandbox(s.ID)

	s.Sh(t, "mkdir b; echo x >b/file; ln -s file b/link; chown -hR 1234:99 b").OK()
	_, err := box.Save(ctx, api.SaveRequest{Name: "owned"})
	lab.Check(t, err)
	s.Sh(t, "rm -r b").OK()
	_, err = box.Restore(ctx, api.RestoreRequest{Snapshot: "owned"})
	lab.Check(t, err)
	s.Sh(t, "stat -c %%u:%%g b b/file b/link").WantStdout("1234:99\n1234:99\n1234:99\n")

	out := home.Mkdir(t, "out")
	home.Run(t, "cp", s.ID+":/workspace/b", out).OK()
	if info, err := os.Stat(filepath.Join(out, "b/file")); err != nil || info.Sys().(*syscall.Stat_t).Uid != 0 {
		t.Errorf("root's copy on the host is %+v, %v", info, err)
	}

	s.Sh(t, `python3 -c '
import socket
c, _ = socket.create_server(("127.0.0.1", 3000)).accept()
c.sendall(b"%%d bytes" %% len(c.makefile("rb").read()))' >/dev/null 2>&1 &`).OK()
	var conn client.Conn
	lab.Eventually(t, "the server to listen", func() bool {
		conn, err = box.Dial(ctx, 3000)
		return client.CodeOf(err) != api.CodeUnavailable
	})
	lab.Check(t, err)
	defer conn.Close()
	_, err = conn.Write(make([]byte, 8<<20))
	lab.Check(t, errors.Join(err, conn.CloseWrite()))
	if got, err := io.ReadAll(conn); string(got) != "8388608 bytes" || err != nil {
		t.Errorf("the server said %q, %v", got, err)
	}
}
