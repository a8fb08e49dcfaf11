package upgrade

import (
	"strings"
	"testing"

	"sallyport/api"
	"sallyport/api/files"
	"sallyport/client"
	"sallyport/e2e/lab"
)

// wantOldFilesWorking checks that the release's agent refuses by name what it lacks, and that
// it and today's agent restore each other's snapshots.
func wantOldFilesWorking(t *testing.T, old lab.Sandbox) {
	t.Helper()
	ctx, c := t.Context(), client.ForHome(old.Home.Dir)
	f := c.Sandbox(old.ID).Files()
	for feature, err := range map[string]error{
		"reach":    errorOf(f.WithReach(files.ReachSandbox).Stat(ctx, files.StatRequest{Path: "."})),
		"rename":   f.Rename(ctx, files.RenameRequest{Path: "a", To: "b"}),
		"contents": errorOf(f.Pack(ctx, files.PackRequest{Path: ".", Contents: true})),
		"owners":   errorOf(f.Unpack(ctx, files.UnpackRequest{Path: ".", Owners: true}, strings.NewReader(""))),
	} {
		if client.CodeOf(err) != api.CodeUnsupported || !strings.Contains(err.Error(), feature) {
			t.Errorf("%s: got %#v", feature, err)
		}
	}

	fresh := old.Home.NewSandbox(t)
	defer func() { old.Home.Run(t, "rm", fresh.ID).OK() }()
	old.Sh(t, "echo carried >/workspace/carried").OK()
	for _, way := range [][2]lab.Sandbox{{old, fresh}, {fresh, old}} {
		lab.Check(t, errorOf(c.Sandbox(way[0].ID).Save(ctx, api.SaveRequest{Name: "carried"})))
		way[1].Sh(t, "rm -f /workspace/carried").OK()
		lab.Check(t, errorOf(c.Sandbox(way[1].ID).Restore(ctx, api.RestoreRequest{Snapshot: "carried"})))
		way[1].Sh(t, "cat /workspace/carried").WantStdout("carried\n")
	}
}
