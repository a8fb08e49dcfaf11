package process

import (
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"sallyport/internal/runtime"
)

func must(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func TestOnlyTheRecordedProcessIsKilled(t *testing.T) {
	cmd := exec.CommandContext(t.Context(), "sleep", "600")
	must(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() })
	genuine, stale := dir(t.TempDir()), dir(t.TempDir())
	must(t, genuine.record(supervisor, cmd.Process.Pid, ""))
	id, err := genuine.identity(supervisor)
	must(t, err)
	wantRunning := func(d dir, want bool) {
		t.Helper()
		if running, err := d.running(supervisor); running != want || err != nil {
			t.Fatalf("running = %v, %v", running, err)
		}
	}

	for _, other := range []identity{{PID: id.PID, Started: "1", Scope: id.Scope}, {PID: id.PID, Started: id.Started, Scope: "before the reboot"}, {}} {
		text, err := json.Marshal(other)
		must(t, err, os.WriteFile(stale.file("keeper.json"), text, 0o600), stale.kill(t.Context(), supervisor))
		wantRunning(stale, false)
		wantRunning(genuine, true)
	}
	must(t, genuine.kill(t.Context(), supervisor))
	wantRunning(genuine, false) // though nobody has collected it
}

func TestAnOddInstanceRemovesNothingElse(t *testing.T) {
	home := t.TempDir()
	r, err := New(Options{Home: home, BinDir: home})
	other := filepath.Join(home, "process", "other")
	must(t, err, os.MkdirAll(other, 0o700))
	for _, instance := range []string{"", ".", "..", "../process", "x/../other", "/"} {
		must(t, r.Remove(t.Context(), instance))
		if _, err := os.Stat(other); err != nil {
			t.Fatalf("after removing %q: %v", instance, err)
		}
	}
}

func TestBubblewrapComesOnlyFromTheSystem(t *testing.T) {
	planted, linked := t.TempDir(), t.TempDir()
	must(t, os.WriteFile(filepath.Join(planted, "bwrap"), nil, 0o755), os.Symlink("/bin/sh", filepath.Join(linked, "bwrap")))
	if path, err := findBwrap(planted + ":" + linked); err == nil {
		t.Errorf("found %s", path)
	}
}

func TestASidecarThatIsBeingRecordedIsNotOutdated(t *testing.T) {
	home := t.TempDir()
	r, d := &Runtime{opts: Options{BinDir: home}, root: home}, dir(filepath.Join(home, "a"))
	must(t, os.Mkdir(string(d), 0o700), os.WriteFile(r.program(runtime.ProxyProgram), nil, 0o700))
	for text, want := range map[string]bool{"": false, `{"pid":1,"edition":"old"}`: true} {
		must(t, os.WriteFile(d.file("sidecar.json"), []byte(text), 0o600))
		if got, err := r.Outdated(t.Context(), runtime.Plan{Instance: "a"}); got != want || err != nil {
			t.Errorf("with %q: %v, %v", text, got, err)
		}
	}
}
