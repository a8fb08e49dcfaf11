package agentclient

import (
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"

	"sallyport/api/commands"
	"sallyport/internal/agentproto"
)

// canned is an agent with one reply.
type canned struct {
	status int
	body   io.Reader
}

func (c canned) RoundTrip(*http.Request) (*http.Response, error) {
	return &http.Response{StatusCode: c.status, Body: io.NopCloser(c.body), Header: http.Header{"Location": {"/elsewhere"}}}, nil
}

func replying(status int, body string) *Commands {
	return NewClient(canned{status, strings.NewReader(body)}, "http://agent", "").Commands()
}

type endless struct{}

func (endless) Read(p []byte) (int, error) { return copy(p, strings.Repeat(" ", len(p))), nil }

func wantCode(t *testing.T, what string, err error, code commands.Code) {
	t.Helper()
	if e, ok := errors.AsType[*commands.Error](err); !ok || e.Code != code || len(e.Message) > 600 || strings.ContainsAny(e.Message, "\x1b\n") {
		t.Errorf("%.60s: got %.700q, want %s", what, err, code)
	}
}

func TestImpossibleResultsAreRefused(t *testing.T) {
	for _, body := range []string{
		``, `null`, `{}`, `[`, `{"exit_code":256}`, `{"exit_code":-1}`, `{"exit_code":0,"process_id":"p"}`,
		`{"process_id":"../x"}`, `{"process_id":"p\u001b[2J"}`, `{"exit_code":0,"dropped_bytes":-1}`, `{"exit_code":0,"wall_time_ms":-1}`,
		`{"exit_code":0,"output":"` + strings.Repeat("x", commands.MaxUnread+1) + `"}`,
	} {
		_, err := replying(http.StatusOK, body).Exec(t.Context(), commands.ExecRequest{})
		wantCode(t, body, err, commands.CodeBadReply)
	}
	for _, body := range []string{`{"process_id":"a b"}`, strings.Repeat(`{"process_id":"p"},`, commands.MaxProcesses) + `{"process_id":"p"}`} {
		_, err := replying(http.StatusOK, `{"processes":[`+body+`]}`).Processes(t.Context())
		wantCode(t, body, err, commands.CodeBadReply)
	}
}

func TestLargestHonestResultIsAccepted(t *testing.T) {
	nuls := strings.Repeat(`\u0000`, commands.MaxUnread)
	if _, err := replying(http.StatusOK, `{"exit_code":0,"output":"`+nuls+`","stdout":"`+nuls+`"}`).Exec(t.Context(), commands.ExecRequest{}); err != nil {
		t.Error(err)
	}
}

func TestEndlessRepliesEnd(t *testing.T) {
	for _, status := range []int{http.StatusOK, http.StatusSwitchingProtocols, http.StatusFound, http.StatusBadRequest} {
		c := NewClient(canned{status, endless{}}, "http://agent", "").Commands()
		_, err := c.RunBash(t.Context(), commands.RunBashRequest{})
		wantCode(t, "a result", err, commands.CodeBadReply)
		wantCode(t, "a stream", c.Stream(t.Context(), "p", nil), commands.CodeBadReply)
	}
}

func TestRefusalsAreShortAndPrintable(t *testing.T) {
	message := `"message":"\u001b[2J\n` + strings.Repeat("x", 9000) + `"}`
	_, err := replying(http.StatusNotFound, `{"code":"unknown_process",`+message).Stop(t.Context(), "p")
	wantCode(t, "a known code", err, commands.CodeUnknownProcess)
	_, err = replying(http.StatusUnauthorized, `{"code":"made_up",`+message).Stop(t.Context(), "p")
	wantCode(t, "an unknown code", err, commands.CodeBadReply)
	if _, err = replying(http.StatusServiceUnavailable, "").Stop(t.Context(), "p"); !errors.Is(err, agentproto.ErrUnreachable) {
		t.Errorf("a proxy's failure gave %v", err)
	}
}

func TestBrokenStreamsAreErrors(t *testing.T) {
	const start = `{"type":"start","process_id":"p"}` + "\n"
	ignore := func(commands.Event) error { return nil }
	for _, body := range []string{`{"type":"stdout"}`, `{"type":"start"}`, start + start, start + `{"type":"exit"}`, start + `{"type":"other"}`, start + "x\n"} {
		wantCode(t, body, replying(http.StatusOK, body).Stream(t.Context(), "p", ignore), commands.CodeBadReply)
	}
	if err := replying(http.StatusOK, start).Stream(t.Context(), "p", ignore); !errors.Is(err, agentproto.ErrUnreachable) {
		t.Errorf("a stream without its exit gave %v", err)
	}
}
