package deerflow

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"syscall"

	"sallyport/api"
	"sallyport/internal/config"
	"sallyport/internal/runtime/catalog"
	"sallyport/internal/spec"
)

// Layout is where DeerFlow's gateway keeps what its sandboxes share with it.
type Layout struct {
	Dir        string // its state directory; empty if the sandboxes get none of it
	ThreadData bool   // whether /mnt/user-data is mounted
	// Claims take the place of Dir on a cluster.
	Claims config.DeerFlowClaims
}

// folder is a part of DeerFlow's state directory, and where a sandbox finds it.
type folder struct {
	rel, target string
	writable    bool
}

func (r *request) userDir() string   { return path.Join("users", r.UserID) }
func (r *request) threadDir() string { return path.Join(r.userDir(), "threads", r.ThreadID) }

func (r *request) threadData() folder {
	return folder{r.threadDir() + "/user-data", "/mnt/user-data", true}
}

func (r *request) skills() []folder {
	folders := []folder{{"skills_view/public", r.SkillsPath + "/public", false}}
	for _, kind := range []string{"custom", "legacy", "integrations"} {
		folders = append(folders, folder{r.userDir() + "/skills_view/" + kind, r.SkillsPath + "/" + kind, false})
	}
	return folders
}

// extraFolder returns what DeerFlow has at target, if extra_mounts may name that.
func (r *request) extraFolder(target string) (folder, bool) {
	const lark = "/integrations/lark-cli"
	for _, f := range append([]folder{
		{r.threadDir() + "/acp-workspace", "/mnt/acp-workspace", false},
		{r.userDir() + lark + "/config", "/mnt" + lark + "/config", false},
		{r.userDir() + lark + "/config/locks", "/mnt" + lark + "/config/locks", true},
		{r.userDir() + lark + "/data", "/mnt" + lark + "/data", true},
		{lark[1:] + "/sandbox-cli", "/mnt" + lark + "/runtime", false},
	}, r.skills()...) {
		if f.target == target {
			return f, true
		}
	}
	return folder{}, false
}

// mount adds the thread's data, the skills and the request's extra mounts to wanted.
func (l Layout) mount(wanted *spec.Spec, r *request) error {
	if err := r.checkExtraMounts(); err != nil {
		return err
	}
	if wanted.Config.Runtime == catalog.Kubernetes {
		return l.mountClaims(wanted, r)
	}
	if l.Dir == "" {
		if len(r.ExtraMounts) > 0 {
			return errors.New("this key may mount nothing; set launcher.deerflow_dir to DeerFlow's state directory, and use the key in sandbox.provisioner_api_key")
		}
		return nil
	}
	root, err := os.OpenRoot(l.Dir)
	if err != nil {
		return fmt.Errorf("cannot use launcher.deerflow_dir: %w", err)
	}
	defer root.Close()

	mounts := slices.Clone(r.ExtraMounts)
	dirs := map[string]bool{} // whether the sandbox writes there
	for _, m := range mounts {
		if rel, err := filepath.Rel(l.Dir, m.HostPath); err == nil && filepath.IsLocal(rel) {
			dirs[rel] = !m.ReadOnly
		}
	}
	builtIn := func(f folder, inside ...string) {
		if wanted.Covers(f.target) || slices.ContainsFunc(mounts, func(m api.Mount) bool { return m.ContainerPath == f.target }) {
			return
		}
		mounts = append(mounts, api.Mount{HostPath: filepath.Join(l.Dir, f.rel), ContainerPath: f.target, ReadOnly: !f.writable})
		dirs[f.rel] = f.writable
		for _, name := range inside {
			dirs[path.Join(f.rel, name)] = f.writable
		}
	}
	if l.ThreadData {
		builtIn(r.threadData(), "workspace", "uploads", "outputs")
	}
	for _, f := range r.skills() {
		builtIn(f)
	}
	for _, dir := range slices.Sorted(maps.Keys(dirs)) { // parents first
		if err := makeDir(root, dir, dirs[dir]); err != nil {
			return fmt.Errorf("cannot prepare %q in launcher.deerflow_dir: %w", dir, err)
		}
	}
	return wanted.AddMounts(mounts, []string{l.Dir})
}

func (r *request) checkExtraMounts() error {
	if len(r.ExtraMounts) > maxExtraMounts {
		return fmt.Errorf("at most %d extra_mounts are allowed", maxExtraMounts)
	}
	for i, m := range r.ExtraMounts {
		r.ExtraMounts[i].ContainerPath = path.Clean(m.ContainerPath)
		if _, ok := r.extraFolder(r.ExtraMounts[i].ContainerPath); !ok {
			return fmt.Errorf("%.200q is not a path that extra_mounts may target", m.ContainerPath)
		}
	}
	return nil
}

// makeDir makes what is missing of a directory, each part with its parent's owner and
// mode, so that the gateway can use it. A writable one is opened to all, as the gateway
// does, since the sandbox may be another user. What exists is left as it is: a sandbox
// may have put anything there.
func makeDir(root *os.Root, dir string, writable bool) error {
	if _, err := root.Lstat(dir); err == nil || dir == "." {
		return nil
	}
	if err := makeDir(root, path.Dir(dir), false); err != nil {
		return err
	}
	parent, err := root.Stat(path.Dir(dir))
	if err != nil {
		return err
	}
	mode := parent.Mode().Perm()
	if writable {
		mode = 0o777
	}
	if err := root.Mkdir(dir, mode); errors.Is(err, fs.ErrExist) {
		return nil
	} else if err != nil {
		return err
	}
	made, err := root.OpenFile(dir, os.O_RDONLY|syscall.O_DIRECTORY|syscall.O_NOFOLLOW, 0)
	if err != nil {
		return err
	}
	if owner, ok := parent.Sys().(*syscall.Stat_t); ok && os.Geteuid() == 0 { // only root can give a file away
		err = made.Chown(int(owner.Uid), int(owner.Gid))
	}
	return errors.Join(err, made.Chmod(mode), made.Close())
}
