package server

import (
	"os"
	"strings"
	"syscall"
	"testing"

	"sallyport/internal/agentproto"
)

func TestAMountInTheCallersHomeKeepsThatHome(t *testing.T) {
	if os.Getuid() != 0 {
		t.Skip("it needs root")
	}
	for mount, want := range map[string]struct {
		home  string
		owner uint32 // of the home of the image's user
	}{
		"/home/bob":      {"/home/bob", 4001},
		"/home/bob/.aws": {"/home/bob", 4001},
		"/home/bobs":     {"/home/ann", 501},
	} {
		r := unconfiguredRig(t, func(c *Config) { c.System.Mounts = func() ([]string, error) { return []string{mount}, nil } })
		root := r.config.System.Root
		for dir, uid := range map[string]int{"/home/ann": 4001, mount: 501} {
			must(t, os.MkdirAll(root+dir, 0o755))
			must(t, os.Chown(root+dir, uid, uid))
		}
		must(t, r.Configure(t.Context(), agentproto.Defaults{
			Caller: &agentproto.Caller{UID: 501, GID: 20, Name: "bob"}, Workspace: "/tmp",
			Mounts: []agentproto.Mount{{Path: mount}}, Setup: agentproto.Setup{ImageUser: "ann"},
		}))
		r.want("echo $HOME", agentproto.Command{}, result{stdout: want.home + "\n"})
		var st syscall.Stat_t
		if must(t, syscall.Stat(root+"/home/ann", &st)); st.Uid != want.owner {
			t.Errorf("with a mount at %s, the image's home belongs to %d", mount, st.Uid)
		}
	}
}

func TestASandboxStartsWhereGitsSettingsCannotBeWritten(t *testing.T) {
	r := unconfiguredRig(t)
	must(t, os.Symlink(os.DevNull, r.config.System.Root+"/etc/gitconfig"))
	notes, err := r.SetUp(t.Context(), agentproto.Defaults{Setup: agentproto.Setup{Authors: []agentproto.Author{{Dir: "/a", Name: "Ann", Email: "ann@a.test"}}}})
	if err != nil || len(notes) != 1 || !strings.Contains(notes[0], "/etc/gitconfig") {
		t.Errorf("got the notes %q, %v", notes, err)
	}
}

func TestAMissingWorkingDirectoryIsTheUsers(t *testing.T) {
	if os.Getuid() != 0 {
		t.Skip("it needs root")
	}
	for dir, owner := range map[string]uint32{"/app/src": 4001, "/etc": 0, "/roots/new": 0} {
		r := unconfiguredRig(t, func(c *Config) { c.System.Mounts = func() ([]string, error) { return []string{"/roots"}, nil } })
		root := r.config.System.Root
		must(t, os.Mkdir(root+"/roots", 0o755))
		must(t, r.Configure(t.Context(), agentproto.Defaults{User: "ann", Dir: dir}))
		var st syscall.Stat_t
		if must(t, syscall.Stat(root+dir, &st)); st.Uid != owner {
			t.Errorf("%s belongs to %d", dir, st.Uid)
		}
	}
}
