package client_test

import (
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"sallyport/api"
	"sallyport/api/commands"
	"sallyport/api/files"
	"sallyport/client"
)

// await reads up to the next event whose body is a T.
func await[T any](events *client.Events) T {
	for {
		if body, ok := must(events.Next()).Body.(T); ok {
			return body
		}
	}
}

func readAll(r io.ReadCloser, err error) string {
	defer must(r, err).Close()
	return string(must(io.ReadAll(r)))
}

func TestSandboxes(t *testing.T) {
	r, ctx := newRig(t), t.Context()
	first := must(r.keyed.CreateSandbox(ctx, api.CreateRequest{ID: "a", Labels: map[string]string{"job": "1 & 2"}}))
	must(r.admin.CreateSandbox(ctx, api.CreateRequest{ID: "b"}))
	want(t, "the admin's list", len(must(r.local.Sandboxes(ctx, client.SandboxFilter{}))), 2)
	want(t, "the key's list", len(must(r.keyed.Sandboxes(ctx, client.SandboxFilter{}))), 1)
	want(t, "the list by label", len(must(r.local.Sandboxes(ctx, client.SandboxFilter{Labels: []string{"job=1 & 2"}}))), 1)
	want(t, "another's sandbox", status(r.keyed.Sandbox("b").Describe(ctx)), http.StatusNotFound)
	want(t, "a wrong token", status(must(client.New(r.adminURL, "wrong")).Prompts(ctx)), http.StatusUnauthorized)
	want(t, "a wrong token's websocket", status(must(client.New(r.adminURL, "wrong")).Watch(ctx)), http.StatusUnauthorized)

	box := r.keyed.Instance(first)
	relay := must(box.Relay(ctx))
	want(t, "the relay's URL has its token", relay.Token != "" && strings.Contains(relay.URL, relay.Token), true)
	want(t, "the endpoint", must(box.Expose(ctx, 3000)).Host, "127.0.0.1")
	want(t, "the started sandbox", must(r.local.Sandbox("b").Start(ctx)).Sandbox.State, api.StateRunning)
	must(0, box.Release(ctx))
	want(t, "the list by state", must(r.local.Sandboxes(ctx, client.SandboxFilter{States: []api.State{api.StateReleased}}))[0].ID, "a")

	must(0, box.Remove(ctx))
	second := must(r.keyed.CreateSandbox(ctx, api.CreateRequest{ID: "a"}))
	want(t, "a command for the old instance", status(box.RunBash(ctx, commands.RunBashRequest{Command: "true"})), http.StatusNotFound)
	must(0, box.Remove(ctx))
	want(t, "the later sandbox", must(r.keyed.Sandbox("a").Describe(ctx)).Instance, second.Instance)
}

func TestPromptsPolicyAndLog(t *testing.T) {
	r, ctx := newRig(t), t.Context()
	info := must(r.keyed.CreateSandbox(ctx, api.CreateRequest{ID: "a"}))
	box := r.admin.Sandbox("a")
	approver, observer := must(r.local.Watch(ctx)), must(r.admin.Observe(ctx))
	defer approver.Close()
	defer observer.Close()
	worked := r.connect(info.Instance)
	prompt := await[api.Prompt](approver)
	want(t, "the prompt", prompt.String(), unlisted)
	want(t, "the listed prompt", must(r.admin.Prompts(ctx))[0].ID, prompt.ID)
	want(t, "what waits", must(r.keyed.Sandbox("a").Network(ctx)).Waiting[0].Subject, prompt.Subject)
	want(t, "the listed version", must(r.admin.PromptList(ctx)).Prompts[0].Version, prompt.Version)
	stale := api.GroupAnswer{Allow: new(false), Prompts: []api.ShownPrompt{{ID: prompt.ID, Version: "old"}}}
	want(t, "a stale group", must(r.admin.AnswerGroup(ctx, stale))[0].Code, api.CodePromptChanged)
	want(t, "the answers so far", len(must(r.admin.Answers(ctx))), 0)
	yes := api.Answer{Allow: new(true)}
	want(t, "a key's answer", client.StatusOf(r.keyed.Answer(ctx, prompt.ID, yes)), http.StatusNotFound)
	must(0, r.admin.Answer(ctx, prompt.ID, yes))
	want(t, "the held connection worked", worked(), true)
	want(t, "the outcome", await[api.ClosedPrompt](observer).Outcome, api.OutcomeAllowed)
	want(t, "a second answer", client.StatusOf(r.local.Answer(ctx, prompt.ID, yes)), http.StatusConflict)
	must(box.Connections(ctx))
	must(0, r.admin.RemoveGrant(ctx, must(r.admin.Grants(ctx))[0].ID))

	must(box.Allow(ctx, api.AllowRequest{Rule: "a.test", Scope: api.ScopeTemporary}))
	must(box.Allow(ctx, api.AllowRequest{Rule: "b.test"}))
	must(box.Revoke(ctx, api.RevokeRequest{Rule: "b.test"}))
	must(box.SetMode(ctx, api.ModeIsolated))
	if p := must(box.Policy(ctx)); p.Mode != api.ModeIsolated || len(p.Grants) != 1 || p.Grants[0].Rule != "a.test" || p.Grants[0].Scope != api.ScopeTemporary {
		t.Errorf("the policy is %+v", p)
	}

	changes := client.LogQuery{SandboxID: "a", Kinds: []api.RecordKind{api.RecordPolicy, api.RecordAnswer}, Since: info.Created, Wait: time.Minute}
	var ids []int64
	last := must(r.admin.EachRecord(ctx, changes, func(record api.Record) error {
		ids = append(ids, record.ID)
		return nil
	}))
	if len(ids) < 3 || !slices.IsSorted(ids) || last != ids[len(ids)-1] {
		t.Fatalf("visited %v, up to %d", ids, last)
	}
	changes.Before, changes.Limit = last, 1
	want(t, "the newest record before the last", must(r.admin.Records(ctx, changes))[0].ID, ids[len(ids)-2])
	traffic := client.LogQuery{SandboxID: "a", Until: time.Now().Add(time.Hour)}
	want(t, "the totals have a list of hosts", must(r.admin.Totals(ctx, traffic, api.MeasureRefusals)).Hosts != nil, true)
	want(t, "the chart has steps", must(r.admin.Chart(ctx, traffic, "")).Steps > 0, true)
	want(t, "the first logged sandbox", must(r.admin.LoggedSandboxes(ctx, "a")).IDs[0], "a")
	want(t, "the traffic has steps", must(r.admin.Traffic(ctx, "a", time.Hour)).StepSeconds > must(r.admin.Traffic(ctx, "", 0)).StepSeconds, true)
}

func TestCommands(t *testing.T) {
	r, ctx := newRig(t), t.Context()
	box := r.keyed.Instance(must(r.keyed.CreateSandbox(ctx, api.CreateRequest{})))
	result := must(box.RunBash(ctx, commands.RunBashRequest{Command: "echo hello; exit 3"}))
	want(t, "the output", result.Stdout, "hello\n")
	want(t, "the exit code", *result.ExitCode, 3)

	start := func() string {
		return must(box.Exec(ctx, commands.ExecRequest{Command: "cat", YieldMS: new(int64(0))})).ProcessID
	}
	cat := start()
	want(t, "the process", must(box.Processes(ctx))[0].ProcessID, cat)
	want(t, "the echo", must(box.WriteStdin(ctx, cat, commands.WriteRequest{Input: "x", CloseStdin: true, YieldMS: new(int64(60_000))})).Stdout, "x")
	_, err := box.StopProcess(ctx, cat)
	if e, ok := errors.AsType[*api.Error](err); !ok || e.Status != http.StatusNotFound || e.Code != string(commands.CodeUnknownProcess) {
		t.Errorf("stopping an ended process gave %#v", err)
	}
	cat, enough := start(), errors.New("enough")
	want(t, "the handler's error", box.StreamProcess(ctx, cat, func(api.CommandEvent) error { return enough }), enough)

	var output string
	must(0, box.ExecStream(ctx, commands.ExecRequest{Command: "echo streamed"}, func(e api.CommandEvent) error {
		output += e.Data
		want(t, string(e.Type)+" has the blocked list", e.BlockedList != nil, e.Type == commands.EventExit)
		return nil
	}))
	want(t, "the stream", output, "streamed\n")
}

func TestFilesAndSnapshots(t *testing.T) {
	r, ctx := newRig(t), t.Context()
	box := r.keyed.Instance(must(r.keyed.CreateSandbox(ctx, api.CreateRequest{ID: "a"})))
	f := box.Files()
	const name = "dir/a & b?.txt"
	content := func(path files.Path) string { return readAll(f.Open(ctx, files.Request{Path: path})) }
	must(0, f.Mkdir(ctx, files.MkdirRequest{Path: "dir"}))
	must(f.Write(ctx, files.WriteRequest{Path: name, Mode: "0600"}, strings.NewReader("one\n")))
	must(f.Write(ctx, files.WriteRequest{Path: name, Append: true}, strings.NewReader("2\n")))
	must(f.Edit(ctx, files.EditRequest{Path: name, OldString: "2", NewString: "two"}))
	want(t, "the file", content(name), "one\ntwo\n")
	want(t, "its second line", must(f.Read(ctx, files.ReadRequest{Path: name, StartLine: 2})).Content, "two\n")
	want(t, "its mode", must(f.Stat(ctx, files.StatRequest{Path: name})).Mode, "0600")
	want(t, "the match", must(f.Grep(ctx, files.GrepRequest{Pattern: "tw"})).Matches[0].Line, 2)
	_, err := f.Image(ctx, files.Request{Path: name})
	want(t, "text is no image", errors.Is(err, files.NotImage), true)

	must(f.Create(ctx, files.CreateRequest{Path: "1.md"}))
	must(f.Patch(ctx, files.PatchRequest{Operations: []files.PatchOperation{{Type: files.CreateFile, Path: "2.md", Diff: "+x\n"}}}))
	must(f.Upload(ctx, files.UploadRequest{Files: []files.File{{Path: "3.md", Data: files.Data{Content: "three"}}}}))
	must(0, f.Apply(ctx, files.Manifest{Files: []files.File{{Path: "4.md"}}}))
	want(t, "the files made", len(must(f.Glob(ctx, files.GlobRequest{Pattern: "*.md"})).Entries), 4)
	want(t, "the download", must(f.Download(ctx, files.DownloadRequest{Paths: []files.Path{"3.md"}})).Files[0].Content, "three")
	must(f.Unpack(ctx, files.UnpackRequest{Path: "copy", Name: "dir"}, strings.NewReader(readAll(f.Pack(ctx, files.PackRequest{Path: "dir"})))))
	want(t, "the copy", len(must(f.List(ctx, files.ListRequest{Path: "copy"})).Entries), 1)

	want(t, "the snapshot's owner", must(box.Save(ctx, api.SaveRequest{})).Client, "ci")
	must(0, f.Delete(ctx, files.DeleteRequest{Path: name}))
	want(t, "the deleted file exists", must(f.Exists(ctx, files.StatRequest{Path: name})), false)
	want(t, "the admin's own snapshot", status(r.local.Sandbox("a").Restore(ctx, api.RestoreRequest{Snapshot: "a"})), http.StatusNotFound)
	asCI := r.local.WithSnapshotOwner("ci")
	must(asCI.Sandbox("a").Restore(ctx, api.RestoreRequest{Snapshot: "a"}))
	want(t, "the restored file", content(name), "one\ntwo\n")

	must(r.local.UploadSnapshot(ctx, "kept", strings.NewReader(readAll(asCI.DownloadSnapshot(ctx, "a")))))
	must(0, box.Remove(ctx))
	want(t, "what it resumed from", must(r.keyed.Sandbox("a").Resume(ctx)).Snapshot, "a")
	must(0, r.keyed.RemoveSnapshot(ctx, "a"))
	want(t, "the key's snapshots", len(must(asCI.Snapshots(ctx))), 0)
	want(t, "everyone's snapshots", len(must(r.local.Snapshots(ctx))), 1)
}
