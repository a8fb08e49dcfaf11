package upgrade

import (
	"strings"
	"testing"

	"sallyport/api"
	"sallyport/api/commands"
	"sallyport/client"
	"sallyport/e2e/lab"
)

// wantNewCommandsRefused checks that the release's agent runs commands as it did, and ignores nothing that it lacks.
func wantNewCommandsRefused(t *testing.T, s lab.Sandbox) {
	t.Helper()
	ctx, box := t.Context(), client.ForHome(s.Home.Dir).Sandbox(s.ID)
	started, err := box.Exec(ctx, commands.ExecRequest{Command: "cat", Terminal: true, YieldMS: new(int64)})
	lab.Check(t, err)
	id, ignore := started.ProcessID, func(api.CommandEvent) error { return nil }
	exec := func(req commands.ExecRequest) error { return errorOf(box.Exec(ctx, req)) }
	for feature, err := range map[string]error{
		"args":             exec(commands.ExecRequest{Args: []string{"true"}}),
		"encoding":         exec(commands.ExecRequest{Command: "true", Encoding: commands.Base64}),
		"max_output_bytes": exec(commands.ExecRequest{Command: "true", MaxOutputBytes: 1}),
		"process_id":       box.ExecStream(ctx, commands.ExecRequest{Command: "true", ProcessID: "p"}, ignore),
		"stdout_offset":    errorOf(box.WriteStdin(ctx, id, commands.WriteRequest{StdoutOffset: new(int64)})),
		"offsets":          box.StreamProcessFrom(ctx, id, commands.Offsets{}, ignore),
		"raw stdin":        errorOf(box.SendStdin(ctx, id, commands.StdinRequest{}, strings.NewReader("x"))),
		"resize":           box.ResizeProcess(ctx, id, commands.ResizeRequest{Rows: 1, Cols: 1}),
		"signal":           box.SignalProcess(ctx, id, commands.SignalRequest{Signal: "INT"}),
		"grace_ms":         errorOf(box.StopProcessWith(ctx, id, commands.StopRequest{Signal: "INT"})),
		"deleting":         box.RemoveProcess(ctx, id),
	} {
		if client.CodeOf(err) != api.CodeUnsupported || !strings.Contains(err.Error(), feature) {
			t.Errorf("%s: got %#v", feature, err)
		}
	}
	end, err := box.WriteStdin(ctx, id, commands.WriteRequest{Input: "still\n", CloseStdin: true, YieldMS: new(int64(60_000))})
	if err != nil || end.ExitCode == nil || *end.ExitCode != 0 || end.Stdout != "still\r\nstill\r\n" {
		t.Errorf("the command ended with %+v, %v", end, err)
	}
}

func errorOf[T any](_ T, err error) error { return err }
