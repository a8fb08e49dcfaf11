package cli

import (
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"testing"

	"github.com/spf13/cobra"

	"sallyport/internal/agentclient"
	"sallyport/internal/agentproto"
)

// scopeExitCode runs streamScope against an agent that calls midway, and then sends rest.
func scopeExitCode(t *testing.T, midway func(), rest string) (code int, stopped bool) {
	agent := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasSuffix(r.URL.Path, "/stop") {
			stopped = true
			return
		}
		_, _ = io.WriteString(w, `{"type":"start","process_id":"p"}`+"\n")
		_ = http.NewResponseController(w).Flush()
		midway()
		_, _ = io.WriteString(w, rest+`{"type":"exit","exit_code":7}`+"\n")
	}))
	cmd := &cobra.Command{}
	cmd.SetContext(t.Context())
	commands := agentclient.NewClient(agent.Client().Transport, agent.URL, "").Commands()
	err := streamScope(cmd, commands, "s", agentproto.Command{Args: []string{"true"}}, 0)
	agent.Close()
	exit, ok := errors.AsType[*exitError](err)
	if !ok || exit.err != nil {
		t.Fatalf("got %v", err)
	}
	return exit.code, stopped
}

func TestScopeIgnoresASIGPIPEFromElsewhere(t *testing.T) {
	delivered := make(chan os.Signal, 1)
	signal.Notify(delivered, syscall.SIGPIPE)
	defer signal.Stop(delivered)
	code, stopped := scopeExitCode(t, func() {
		for range 100 {
			_ = syscall.Kill(os.Getpid(), syscall.SIGPIPE)
			<-delivered
		}
	}, "")
	if code != 7 || stopped {
		t.Errorf("got the code %d, and stopped is %v", code, stopped)
	}
}

func TestScopeStopsItsCommandWhenStdoutIsClosed(t *testing.T) {
	reader, writer, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	_ = reader.Close()
	defer writer.Close()
	defer func(original *os.File) { os.Stdout = original }(os.Stdout)
	os.Stdout = writer
	if code, stopped := scopeExitCode(t, func() {}, `{"type":"stdout","data":"x"}`+"\n"); code != 130 || !stopped {
		t.Errorf("got the code %d, and stopped is %v", code, stopped)
	}
}
