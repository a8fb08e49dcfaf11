//go:build linux

package main

import (
	"bufio"
	"errors"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"sallyport/internal/agentclient"
	"sallyport/internal/agentproto"
	et "sallyport/internal/egress/egresstest"
)

const beAgent = "SALLYPORT_TEST_BE_AGENT"

func TestMain(m *testing.M) {
	if os.Getenv(beAgent) != "" {
		main()
	}
	m.Run()
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func command(t *testing.T, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), os.Args[0], args...)
	cmd.Env = append(os.Environ(), beAgent+"=1")
	return cmd
}

// startAgent returns a configured agent and its log.
func startAgent(t *testing.T) (*exec.Cmd, *agentclient.Client, *bufio.Reader) {
	addr := et.ReservePort(t).String()
	cmd := command(t, append(agentproto.Args("token"), "--listen", addr)...)
	log, err := cmd.StdoutPipe()
	must(t, errors.Join(err, cmd.Start()))
	c := agentclient.NewClient(&http.Transport{}, "http://"+addr, "token")
	defaults := agentproto.Defaults{Workspace: t.TempDir()}
	et.Eventually(t, "the agent listens", func() bool {
		err = c.Configure(t.Context(), defaults)
		return !errors.Is(err, agentproto.ErrUnreachable)
	})
	must(t, err)
	return cmd, c, bufio.NewReader(log)
}

func wantExit(t *testing.T, cmd *exec.Cmd, want int) {
	t.Helper()
	if err := cmd.Wait(); cmd.ProcessState.ExitCode() != want {
		t.Errorf("got %v, want exit code %d", err, want)
	}
}

func TestRefusesToRunWithoutADigest(t *testing.T) {
	cmd := command(t, "--listen", "127.0.0.1:0")
	out, err := cmd.CombinedOutput()
	if cmd.ProcessState.ExitCode() != 125 || !strings.Contains(string(out), agentproto.DigestFlag) {
		t.Errorf("got %q, %v", out, err)
	}
}

func TestOnlyTermEndsAnIdleAgent(t *testing.T) {
	cmd, _, _ := startAgent(t)
	for _, sig := range []syscall.Signal{syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGPIPE, syscall.SIGTERM} {
		must(t, cmd.Process.Signal(sig))
	}
	wantExit(t, cmd, 143)
}

func TestSignalsReachMain(t *testing.T) {
	cmd, c, log := startAgent(t)
	script := "trap 'exit 42' TERM; echo ready; while kill -0 $PPID; do sleep 0.01; done"
	must(t, c.Start(t.Context(), agentproto.Command{ID: "main", Main: true, Detached: true, Args: []string{"sh", "-c", script}}))
	_, err := log.ReadString('\n')
	must(t, errors.Join(err, cmd.Process.Signal(syscall.SIGTERM)))
	wantExit(t, cmd, 42)
}
