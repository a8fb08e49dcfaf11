package commandapi_test

import (
	"errors"
	"fmt"
	"net/http/httptrace"
	"sync"
	"testing"
	"time"

	"sallyport/api/commands"
	"sallyport/internal/agentclient"
	"sallyport/internal/agentproto"
	"sallyport/internal/guest/agenttest"
)

func TestScopes(t *testing.T) {
	t.Parallel()
	a := agenttest.Start(t, agentproto.Defaults{})
	c, patient := agentclient.NewClient(a, a.URL, "").Commands(), commands.Milliseconds(time.Minute)
	want := func(req commands.ExecRequest, output string, code int) commands.Result {
		t.Helper()
		req.YieldMS, req.CloseStdin = patient, true
		r, err := c.Exec(t.Context(), req)
		agenttest.Must(t, err)
		if r.Output != output && !r.TimedOut || r.ExitCode == nil || code >= 0 && *r.ExitCode != code {
			t.Fatalf("%s: got %+v, want %q and %d", req.Command, r, output, code)
		}
		return r
	}
	want(commands.ExecRequest{Scope: "a", Command: "mkdir -p d/e; cd d; X=1; cat; false"}, "", 1)
	want(commands.ExecRequest{Scope: "a", Dir: "e", Command: "echo $X ${PWD##*/} >&2"}, "1 e\n", 0)
	want(commands.ExecRequest{Scope: "b", Command: "echo x$X; Y=2"}, "x\n", 0)
	if r := want(commands.ExecRequest{Scope: "b", Command: "sleep 600", TimeoutMS: 500}, "", -1); !r.TimedOut {
		t.Errorf("got %+v", r)
	}

	// One scope is serial, and does not hold up another.
	first, err := c.Exec(t.Context(), commands.ExecRequest{Scope: "a", Command: "read X", YieldMS: commands.Milliseconds(0)})
	agenttest.Must(t, err)
	want(commands.ExecRequest{Scope: "b", Command: "echo $Y"}, "2\n", 0)
	var typing sync.WaitGroup
	onceSent := httptrace.WithClientTrace(t.Context(), &httptrace.ClientTrace{WroteRequest: func(httptrace.WroteRequestInfo) {
		typing.Go(func() { _, _ = c.Write(t.Context(), first.ProcessID, commands.WriteRequest{Input: "typed\n"}) })
	}})
	second, err := c.Exec(onceSent, commands.ExecRequest{Scope: "a", Command: "echo $X", YieldMS: patient})
	if typing.Wait(); err != nil || second.Output != "typed\n" || second.ExitCode == nil || *second.ExitCode != 0 {
		t.Fatalf("the command that had to wait gave %+v, %v", second, err)
	}

	want(commands.ExecRequest{Scope: "a", Command: "exit 7"}, "", 7)
	want(commands.ExecRequest{Scope: "a", Command: "echo x$X"}, "x\n", 0)

	refused := func(req commands.ExecRequest, code commands.Code) {
		t.Helper()
		_, err := c.Exec(t.Context(), req)
		if e, ok := errors.AsType[*commands.Error](err); !ok || e.Code != code {
			t.Errorf("%+v: got %v, want %s", req, err, code)
		}
	}
	refused(commands.ExecRequest{Scope: "a b", Command: ":"}, commands.CodeInvalid)
	refused(commands.ExecRequest{Scope: "a", Command: ":", Env: map[string]string{"A": "b"}}, commands.CodeInvalid)
	for i := range commands.MaxScopes - 2 {
		want(commands.ExecRequest{Scope: fmt.Sprint(i), Command: ":"}, "", 0)
	}
	refused(commands.ExecRequest{Scope: "more", Command: ":"}, commands.CodeTooMany)
}
