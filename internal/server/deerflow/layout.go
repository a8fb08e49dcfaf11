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
	"strings"
	"syscall"

	"sallyport/api"
	"sallyport/internal/spec"
)

// Layout is where DeerFlow's gateway keeps what its sandboxes share with it.
type Layout struct {
	Dir        string // its state directory; empty if the sandboxes get none of it
	ThreadData bool   // whether /mnt/user-data is mounted
}

var skillKinds = []string{"public", "custom", "legacy", "integrations"}

// mount adds the thread's data, the skills and the request's extra mounts to wanted.
func (l Layout) mount(wanted *spec.Spec, r *request) error {
	if err := r.checkExtraMounts(); err != nil {
		return err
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
	builtIn := func(rel, target string, readOnly bool, inside ...string) {
		if wanted.Covers(target) || slices.ContainsFunc(mounts, func(m api.Mount) bool { return m.ContainerPath == target }) {
			return
		}
		mounts = append(mounts, api.Mount{HostPath: filepath.Join(l.Dir, rel), ContainerPath: target, ReadOnly: readOnly})
		dirs[rel] = !readOnly
		for _, name := range inside {
			dirs[path.Join(rel, name)] = !readOnly
		}
	}
	user := path.Join("users", r.UserID)
	if l.ThreadData {
		builtIn(path.Join(user, "threads", r.ThreadID, "user-data"), "/mnt/user-data", false, "workspace", "uploads", "outputs")
	}
	builtIn("skills_view/public", r.SkillsPath+"/public", true)
	for _, kind := range skillKinds[1:] {
		builtIn(path.Join(user, "skills_view", kind), r.SkillsPath+"/"+kind, true)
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
	targets := strings.Fields(`/mnt/acp-workspace /mnt/integrations/lark-cli/config /mnt/integrations/lark-cli/config/locks
		/mnt/integrations/lark-cli/data /mnt/integrations/lark-cli/runtime`)
	for _, kind := range skillKinds {
		targets = append(targets, r.SkillsPath+"/"+kind)
	}
	for i, m := range r.ExtraMounts {
		r.ExtraMounts[i].ContainerPath = path.Clean(m.ContainerPath)
		if !slices.Contains(targets, r.ExtraMounts[i].ContainerPath) {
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
