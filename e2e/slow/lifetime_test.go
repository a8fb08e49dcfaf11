package slow

import (
	"fmt"
	"net/http"
	"path/filepath"
	"slices"
	"syscall"
	"testing"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"sallyport/api"
	"sallyport/api/commands"
	"sallyport/client"
	"sallyport/e2e/lab"
)

func TestTiedSandboxGoesWithItsProgramAndALifetimeOutlastsTheDaemon(t *testing.T) {
	t.Parallel()
	allowed, asked := lab.NewHost(t, "allowed"), lab.NewHost(t, "asked")
	home := lab.NewHome(t, lab.Set("sandbox.network.allow_domains", []string{allowed.Name}))
	home.List(t)
	c, ctx := client.ForHome(home.Dir), t.Context()
	create := func(req api.CreateRequest) *client.Sandbox {
		info, err := c.CreateSandbox(ctx, req)
		lab.Check(t, err)
		return c.Instance(info)
	}
	follow := func(id, query string) *lab.Process {
		p := home.StartProgram(t, lab.Need(t, "curl"), "-sN", "--unix-socket", filepath.Join(home.Dir, "launcher.sock"), "http://localhost/v1/sandboxes/"+id+"/events?"+query)
		p.Await(`"type":"ready"`)
		return p
	}
	awaitRemoval := func(id, reason string) {
		t.Helper()
		lab.Eventually(t, id+" to go", func() bool { return !slices.Contains(home.List(t), id) })
		records, err := c.Records(ctx, client.LogQuery{SandboxID: id, Kinds: []api.RecordKind{api.RecordRemoval}})
		if err != nil || len(records) != 1 || records[0].Reason != reason {
			t.Fatalf("the removal of %s is logged as %+v, %v", id, records, err)
		}
	}

	box := create(api.CreateRequest{ID: "suspended", Tied: true, TTLSeconds: 3600})
	suspended := follow("suspended", "tie=true&approver=true")
	create(api.CreateRequest{ID: "crashed", Tied: true})
	crashed := follow("crashed", "tie=true")

	held := make(chan api.CommandResult, 1)
	go func() {
		result, _ := box.RunBash(ctx, commands.RunBashRequest{Command: fmt.Sprintf("curl -sf https://%s/ && curl -sf https://%s/", asked, allowed)})
		held <- result
	}()
	suspended.Await(`"waiting":1`)
	asked.WantSilence(t)
	home.Run(t, "approve", uploadPrompts(t, home)[0].ID).OK()
	result := <-held
	log, err := box.Log(ctx, client.LogQuery{Kinds: []api.RecordKind{api.RecordConnection}, OldestFirst: true})
	if err != nil || len(log.Records) != 2 || log.Records[0].Host != asked.Name || log.Records[1].Host != allowed.Name {
		t.Fatalf("after %+v the log has %+v, %v", result, log, err)
	}

	suspended.Signal(syscall.SIGSTOP)
	crashed.Signal(syscall.SIGKILL)
	awaitRemoval("crashed", "abandoned")
	suspended.Signal(syscall.SIGCONT)

	_, err = box.SetTTL(ctx, 2*time.Second)
	lab.Check(t, err)
	home.KillDaemon(t)
	awaitRemoval("suspended", "expired")
	if _, err := box.Events(ctx, client.StreamOptions{Tie: true}); client.StatusOf(err) != http.StatusNotFound {
		t.Errorf("a stream of the removed sandbox got %v", err)
	}
	home.WantNothingLeft(t)
}

func TestMCPCommandsShareANamedSandbox(t *testing.T) {
	t.Parallel()
	home := lab.NewHome(t)
	// run has a session of its own, as some hosts give each call.
	run := func(t *testing.T, command, want string) {
		transport := &sdk.CommandTransport{Command: home.Command(t, "mcp", "--sandbox", "work")}
		session, err := sdk.NewClient(&sdk.Implementation{Name: "test"}, nil).Connect(t.Context(), transport, nil)
		lab.Check(t, err)
		defer session.Close()
		result, err := session.CallTool(t.Context(), &sdk.CallToolParams{Name: "run_bash", Arguments: map[string]any{"command": command}})
		lab.Check(t, err)
		if got := result.Content[0].(*sdk.TextContent).Text; got != want {
			t.Errorf("%s: got %q, want %q", command, got, want)
		}
	}
	t.Run("at once", func(t *testing.T) {
		for _, name := range []string{"a", "b", "c"} {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				run(t, "touch "+name, "(no output)")
			})
		}
	})
	home.Run(t, "stop", "work").OK()
	run(t, "ls", "a\nb\nc\n")
	home.Run(t, "mcp", "--sandbox", "../x").WantFailure()
	home.Run(t, "exec", "work", "--", "ls").WantStdout("a\nb\nc\n")
}
