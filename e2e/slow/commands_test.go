package slow

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"

	"sallyport/api"
	"sallyport/api/commands"
	"sallyport/client"
	"sallyport/e2e/lab"
)

// retry repeats call while the daemon or the sidecar is away, and returns how often it failed.
func retry(t *testing.T, what string, call func() error) (failures int) {
	t.Helper()
	lab.Eventually(t, what, func() bool {
		err := call()
		if status := client.StatusOf(err); err != nil && status != 0 && status < 502 {
			t.Errorf("%s: %v", what, err)
			return true
		} else if err != nil {
			failures++
		}
		return err == nil
	})
	return failures
}

func TestCommandsOutlastTheDaemonAndTheSidecar(t *testing.T) {
	t.Parallel()
	denied := lab.NewHost(t, "denied")
	home := lab.NewHome(t, lab.Set("sandbox.network.deny_domains", []string{denied.Name}))
	s := home.NewSandbox(t)
	box := client.ForHome(home.Dir).Sandbox(s.ID)
	data := make([]byte, 64<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)

	for name, disturb := range map[string]func(*testing.T){
		"crash": func(t *testing.T) {
			home.KillDaemon(t)
			home.Run(t, "ls").OK()
		},
		"stop": func(t *testing.T) {
			home.Run(t, "stop").OK()
			home.Run(t, "ls").OK()
		},
		"sidecar": func(t *testing.T) {
			old := s.Container(t, "sidecar")
			s.Tell(t, "sidecar", "kill")
			lab.Eventually(t, "a new sidecar", func() bool { return s.Container(t, "sidecar") != old })
		},
	} {
		t.Run(name, func(t *testing.T) {
			ctx := t.Context()
			var calls sync.WaitGroup
			defer calls.Wait()

			// An exec waits meanwhile, having been refused a host.
			waiting := commands.ExecRequest{
				Command:   fmt.Sprintf("cd /tmp; echo once >>%[1]s; curl -s http://%[2]s/ >/dev/null; echo >%[1]s.begun; read go; cat %[1]s; exit 7", name, denied),
				ProcessID: name + "-wait", YieldMS: commands.Milliseconds(commands.MaxYield),
			}
			calls.Go(func() {
				var got api.CommandResult
				failures := retry(t, "the waiting exec", func() (err error) {
					got, err = box.Exec(ctx, waiting)
					return err
				})
				if failures == 0 || len(got.Blocked) != 1 || got.Blocked[0].Host != denied.Name ||
					got.ExitCode == nil || *got.ExitCode != 7 || got.Stdout != "once\n" {
					t.Errorf("after %d failures: %+v", failures, got)
				}
			})
			s.Sh(t, "until [ -e /tmp/%s.begun ]; do sleep 0.05; done", name).OK()
			_, err := box.WriteStdin(ctx, waiting.ProcessID, commands.WriteRequest{YieldMS: new(int64)}) // its reply is lost
			lab.Check(t, err)

			// And bytes go through cat, whose reader stalls half way with every buffer full.
			id := name + "-cat"
			var echoed []byte
			var at *commands.Offsets
			var end api.CommandEvent
			var once sync.Once
			send := func() {
				failures := retry(t, "the input", func() error {
					_, err := box.SendStdin(ctx, id, commands.StdinRequest{Offset: new(int64), Close: true}, bytes.NewReader(data))
					return err
				})
				if failures == 0 {
					t.Error("the input was not interrupted")
				}
			}
			handle := func(e api.CommandEvent) error {
				if at == nil {
					calls.Go(send)
				}
				piece, err := commands.Base64.Decode(e.Data)
				if echoed, at, end = append(echoed, piece...), &e.Offsets, e; len(echoed) > len(data)/3 {
					once.Do(func() {
						s.Sh(t, "sleep 1").OK()
						disturb(t)
					})
				}
				return err
			}
			failures := retry(t, "the stream", func() error {
				if at == nil {
					return box.ExecStream(ctx, commands.ExecRequest{Args: []string{"cat"}, ProcessID: id, Encoding: commands.Base64}, handle)
				}
				return box.StreamProcessFrom(ctx, id, *at, handle)
			})
			if failures == 0 || !bytes.Equal(echoed, data) || *cmp.Or(end.ExitCode, new(-1)) != 0 {
				t.Errorf("after %d failures, %d of %d bytes came back, or the wrong ones; the end: %+v", failures, len(echoed), len(data), end.Offsets)
			}
			_, err = box.SendStdin(ctx, waiting.ProcessID, commands.StdinRequest{Close: true}, strings.NewReader(""))
			lab.Check(t, err)

			// A refusal does not wait for the rest of a body.
			paused, input := io.Pipe()
			defer input.Close()
			if _, err := box.SendStdin(ctx, id, commands.StdinRequest{}, io.MultiReader(strings.NewReader("x"), paused)); client.CodeOf(err) != string(commands.CodeStdinClosed) {
				t.Errorf("input for a command that has ended: %v", err)
			}
			lab.Check(t, box.RemoveProcess(ctx, id))
		})
	}
	denied.WantSilence(t)
}

func TestKeptOutputFitsASmallSandbox(t *testing.T) {
	t.Parallel()
	home := lab.NewHome(t, lab.Set("sandbox.resources.memory", "64m"))
	box := client.ForHome(home.Dir).Sandbox(home.NewSandbox(t).ID)
	const size = 16 << 20
	for i := range 6 {
		var end api.CommandEvent
		req := commands.ExecRequest{Command: fmt.Sprint("head -c ", size, " /dev/zero"), ProcessID: fmt.Sprint(i), Encoding: commands.Base64, MaxOutputBytes: size}
		lab.Check(t, box.ExecStream(t.Context(), req, func(e api.CommandEvent) error {
			if end = e; e.DroppedBytes > 0 {
				t.Errorf("%d bytes were dropped", e.DroppedBytes)
			}
			return nil
		}))
		if end.StdoutOffset != size || *end.ExitCode != 0 {
			t.Errorf("command %d ended with %d at %d", i, *end.ExitCode, end.StdoutOffset)
		}
	}
}
