package agentclient

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"net/http"
	"strings"
	"testing"

	"sallyport/api/commands"
	"sallyport/internal/agentproto"
	"sallyport/internal/errkind"
)

func TestImpossiblePackedResultsAreRefused(t *testing.T) {
	packed := func(size int, runs ...uint64) string {
		p := agentproto.PackedResult{Data: make([]byte, size)}
		p.ExitCode = new(0)
		for _, run := range runs {
			p.Order = binary.AppendUvarint(p.Order, run)
		}
		body, _ := json.Marshal(p)
		return string(body)
	}
	const most = commands.MaxUnread
	if r, err := replying(http.StatusOK, packed(2*most, most<<1, most<<1|1)).Exec(t.Context(), commands.ExecRequest{}); err != nil || len(r.Stderr) != most {
		t.Errorf("the largest honest result gave %v", err)
	}
	for _, body := range []string{
		packed(1), packed(1, 2<<1), packed(1, 1<<64-1), packed(most+1, (most+1)<<1), `{"exit_code":0,"order":"gA==","data":""}`,
		`{"exit_code":0,"data":"?"}`, `{"exit_code":0,"encoding":"\u001b"}`, `{"exit_code":0,"stdout_offset":-1}`, `{"exit_code":0,"stderr_dropped_bytes":-1}`,
	} {
		_, err := replying(http.StatusOK, body).Exec(t.Context(), commands.ExecRequest{})
		wantCode(t, body, err, commands.CodeBadReply)
	}
	for _, line := range []string{`{"type":"start","process_id":"p","stderr_offset":-1}`, `{"type":"start","process_id":"p","encoding":"x"}`} {
		wantCode(t, line, replying(http.StatusOK, line+"\n").Stream(t.Context(), "p", nil), commands.CodeBadReply)
	}
	_, err := replying(http.StatusOK, `{"stdin_offset":-1}`).Feed(t.Context(), "p", commands.StdinRequest{}, strings.NewReader(""))
	wantCode(t, "an offset", err, commands.CodeBadReply)
}

func TestWhatAnOldAgentLacksIsNamed(t *testing.T) {
	old := func() *Commands { return replying(http.StatusNotFound, `{"success":false,"message":"Not Found"}`) }
	_, field := replying(http.StatusBadRequest, `{"code":"invalid_request","message":"reading the request: json: unknown field \"args\""}`).Exec(t.Context(), commands.ExecRequest{})
	_, stop := old().StopWith(t.Context(), "p", commands.StopRequest{Signal: "INT"})
	for feature, err := range map[string]error{
		"args": field, "grace_ms": stop, "offsets": old().StreamFrom(t.Context(), "p", commands.Offsets{}, nil), "resize": old().Resize(t.Context(), "p", commands.ResizeRequest{}),
	} {
		if !errors.Is(err, errkind.Unsupported) || !strings.Contains(err.Error(), feature) {
			t.Errorf("%s: got %v", feature, err)
		}
	}
	err := replying(http.StatusNotFound, `{"code":"unknown_process","message":"no"}`).Remove(t.Context(), "p")
	wantCode(t, "a missing process", err, commands.CodeUnknownProcess)
}
