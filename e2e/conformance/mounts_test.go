package conformance

import (
	"errors"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"sallyport/e2e/lab"
)

func TestMounts(t *testing.T) {
	t.Parallel()
	volume, h := lab.NewVolume(t), lab.NewHome(t)
	work, data := writableDir(t, h, "work"), h.Mkdir(t, "data")
	h.WriteFile(t, "data/file", "given\n")
	s := h.NewSandbox(t, "-v", work+":/work", "-v", data+":/data:ro", "-v", volume+":/cache")

	s.Sh(t, "cat /data/file && touch /data/new").WantCode(1).WantStdout("given\n").WantText("Read-only file system")
	s.Sh(t, "mkdir /work/dir && echo made >/work/file && echo kept >/cache/note").OK()
	wantFile(t, filepath.Join(work, "file"), "made\n")
	h.Run(t, "cp", filepath.Join(data, "file"), s.ID+":/work/copied").OK()
	if lab.On(t).Remapped {
		h.Run(t, "run", "-v", data+":/data", "--", "echo", "ran").WantFailure().WantStdout("").WantText("userns-remap")
	} else {
		for _, name := range []string{"file", "dir", "copied"} {
			info, err := os.Stat(filepath.Join(work, name))
			lab.Check(t, err)
			if owner := info.Sys().(*syscall.Stat_t); int(owner.Uid) != h.UID || int(owner.Gid) != h.GID {
				t.Errorf("%s belongs to %d:%d, want %d:%d", name, owner.Uid, owner.Gid, h.UID, h.GID)
			}
		}
		lab.Check(t, os.Chmod(h.WriteFile(t, "work/file", "edited on the host\n"), 0o600))
		s.Sh(t, "cat /work/file").WantStdout("edited on the host\n")
	}

	h.Run(t, "rm", s.ID).OK()
	h.Run(t, "run", "-v", volume+":/other:ro", "--", "cat", "/other/note").OK().WantStdout("kept\n")
}

func TestMountCannotExposeTheEngine(t *testing.T) {
	t.Parallel()
	socket := lab.OwnEngine(t).Socket()
	lab.NewHome(t).Run(t, "run", "-v", socket+":/m", "--", "echo", "ran").WantFailure().WantStdout("").WantText("socket")
}

// An engine follows a mount's path anew at every start.
func TestStartRefusesAMountThatNowLeadsElsewhere(t *testing.T) {
	t.Parallel()
	h := lab.NewHome(t)
	data, other := h.Mkdir(t, "data"), h.Mkdir(t, "other")
	s := h.NewSandbox(t, "-v", data+":/data:ro")
	lab.Docker(t, "kill", string(s.Container(t, "sandbox")))
	awaitStopped(t, s)
	lab.Check(t, errors.Join(os.Remove(data), os.Symlink(other, data)))
	h.Run(t, "start", s.ID).WantFailure().WantText(data, "no longer what it was")
}
