package process

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"sallyport/internal/agentproto"
	"sallyport/internal/link"
	"sallyport/internal/runtime"
	"sallyport/internal/runtime/mount"
	"sallyport/internal/runtime/process/cgroup"
	"sallyport/internal/runtime/process/helper"
)

const (
	agentPath = mount.AgentDir + "/" + runtime.AgentProgram
	userName  = "sandbox"
	userHome  = "/home/" + userName
)

// systemPaths are all that a sandbox sees of the host. Of /etc, which holds keys, tokens
// and passwords that the user may be able to read, it gets only what programs need.
var systemPaths = strings.Fields(`
	/usr /bin /sbin /lib /lib32 /lib64 /libx32
	/etc/alternatives /etc/ld.so.cache /etc/ld.so.conf /etc/ld.so.conf.d /etc/ld-musl-*.path
	/etc/ssl/certs /etc/ssl/cert.pem /etc/ssl/ca-bundle.pem /etc/ssl/openssl.cnf /etc/ca-certificates/extracted
	/etc/pki/ca-trust/extracted /etc/pki/tls/certs /etc/pki/tls/cert.pem /etc/pki/tls/openssl.cnf /etc/crypto-policies
	/etc/localtime /etc/timezone /etc/os-release /etc/debian_version /etc/services /etc/protocols /etc/mime.types
	/etc/fonts /etc/terminfo /etc/inputrc /etc/python3* /etc/java /etc/java-*`)

// withheld lie among the system directories, but hold local settings and sockets.
var withheld = []string{"/usr/local/etc", "/usr/local/var"}

// privateDirs maps the places that a sandbox can write to directories of its instance.
// They are on disk, since nothing would limit them in memory.
var privateDirs = map[string]string{
	agentproto.DefaultWorkspace: "workspace", userHome: "home", "/tmp": "tmp", "/var/tmp": "var-tmp",
}

const (
	runSize = 16 << 20
	keyList = "/proc/keys" // names the user's keys, in any namespace
)

// account returns who the sandbox runs as, outside it and inside.
func account() (uid, gid int) {
	if os.Geteuid() == 0 {
		return helper.Nobody, helper.Nobody
	}
	return os.Geteuid(), os.Getegid()
}

// planMounts applies package mount's guards.
func (r *Runtime) planMounts(p runtime.Plan, bwrap string) (*mount.Plan, error) {
	for _, m := range p.Mounts {
		// Both hold links, such as /proc/self/root, by which bubblewrap could leave the
		// new root for the host's while it makes a mount point.
		target := filepath.Clean(m.ContainerPath)
		if mount.Within(target, "/proc") || mount.Within(target, "/dev") && !mount.Within(target, "/dev/shm") {
			return nil, fmt.Errorf("cannot mount at %.200q: the process runtime keeps /proc and /dev, but for /dev/shm, to itself; choose another path", target)
		}
	}
	return mount.Resolve(mount.Request{
		Mounts: p.Mounts,
		Blanks: filepath.Join(r.opts.Home, mount.BlanksName),
		Hidden: slices.Concat([]mount.Protected{{Path: r.opts.Home, What: "the Sallyport home"}}, r.opts.Hidden, mount.SecretFiles(p)),
		ReadOnly: []mount.Protected{
			{Path: p.ConfigPath, What: "the config file"},
			{Path: r.program(runtime.AgentProgram), What: "the agent of future sandboxes"},
			{Path: r.program(runtime.ProxyProgram), What: "the proxy of future sandboxes"},
			{Path: bwrap, What: "what builds future sandboxes"},
		},
	})
}

// makePrivate makes the instance's directories if they are missing. An earlier run
// may have left a link in one, to send a mount elsewhere or have bubblewrap make its
// mount point on the host.
func (d dir) makePrivate(mounts []mount.Mount) error {
	if err := os.MkdirAll(string(d), 0o700); err != nil {
		return err
	}
	uid, gid := account()
	for target, name := range privateDirs {
		err := os.Mkdir(d.file(name), 0o755)
		if err == nil {
			err = os.Chown(d.file(name), uid, gid)
		}
		if err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
		for _, m := range mounts {
			for point := m.Target; mount.Within(point, target) && point != target; point = filepath.Dir(point) {
				onHost := d.file(name) + strings.TrimPrefix(point, target)
				if info, err := os.Lstat(onHost); err == nil && info.Mode()&fs.ModeSymlink != 0 {
					return fmt.Errorf("cannot mount at %s: the sandbox has made %q a symbolic link; remove that", m.Target, onHost)
				}
			}
		}
	}
	return nil
}

// options are bubblewrap's, in order.
type options []helper.Option

func (o *options) add(name string, args ...string) {
	*o = append(*o, helper.Option{Name: name, Args: args})
}

func (o *options) bind(source, target string, readOnly bool) {
	name := "--bind"
	if readOnly {
		name = "--ro-bind"
	}
	*o = append(*o, helper.Option{Name: name, Source: source, Args: []string{target}})
}

// bwrapOptions describes the sandbox to bubblewrap. Its network namespace is the supervisor's.
func (r *Runtime) bwrapOptions(p runtime.Plan, d dir, groups []cgroup.Group, mounts []mount.Mount) options {
	var o options
	for _, flag := range []string{
		"--unshare-user", "--unshare-pid", "--unshare-ipc", "--unshare-uts", "--unshare-cgroup",
		"--disable-userns", "--new-session", "--as-pid-1", "--die-with-parent", "--clearenv",
	} {
		o.add(flag)
	}
	o.add("--cap-drop", "ALL")
	o.add("--hostname", p.ID)
	o.add("--setenv", "HOSTNAME", p.ID)
	for _, key := range slices.Sorted(maps.Keys(p.Environment)) {
		o.add("--setenv", key, p.Environment[key])
	}

	o.showSystem(systemPaths, r.secretPaths(p))
	for path, content := range generatedFiles(p.ID) {
		o.add("--perms", "0644")
		o = append(o, helper.Option{Name: "--file", Content: content, Args: []string{path}})
	}
	o.add("--proc", "/proc")
	if _, err := os.Stat(keyList); err == nil {
		o.bind(os.DevNull, keyList, true)
	}
	// As in a container, programs size themselves by these, and the agent explains a kill.
	for _, g := range slices.CompactFunc(slices.Clone(groups), func(a, b cgroup.Group) bool { return a.MountPoint() == b.MountPoint() }) {
		o.bind(g.Dir, g.MountPoint(), true)
	}
	o.add("--dev", "/dev")
	o.add("--size", strconv.FormatInt(p.Resources.Shm, 10))
	o.add("--tmpfs", "/dev/shm")
	o.add("--remount-ro", "/dev")
	o.add("--size", strconv.Itoa(runSize))
	o.add("--tmpfs", "/run")
	o.bind(r.program(runtime.AgentProgram), agentPath, true)
	for target, name := range privateDirs {
		o.bind(d.file(name), target, false)
	}
	for _, m := range mounts {
		o.bind(m.Source, m.Target, m.ReadOnly)
	}
	o.add("--remount-ro", "/")
	o.add("--chdir", "/")
	return o
}

// secretPaths lists what must stay out of sight even if it lies in a system directory.
func (r *Runtime) secretPaths(p runtime.Plan) []string {
	paths := slices.Concat(withheld, p.SecretFiles, []string{r.opts.Home, p.ConfigPath, os.Getenv("HOME"), os.Getenv("XDG_RUNTIME_DIR"), os.Getenv("SSH_AUTH_SOCK")})
	if me, err := user.Current(); err == nil {
		paths = append(paths, me.HomeDir)
	}
	for _, hidden := range r.opts.Hidden {
		paths = append(paths, hidden.Path)
	}
	return paths
}

// showSystem shows what matches the patterns, read-only, and covers the secrets in it.
func (o *options) showSystem(patterns, secrets []string) {
	secrets = outermost(secrets)
	var shown []string
	for _, pattern := range patterns {
		matches, _ := filepath.Glob(pattern)
		for _, path := range matches {
			source, err := filepath.EvalSymlinks(path)
			isIn := func(dir string) bool { return mount.Within(source, dir) }
			switch {
			case err != nil || slices.ContainsFunc(secrets, isIn):
			case source != path && slices.ContainsFunc(shown, isIn):
				o.add("--symlink", source, path)
			default:
				o.bind(source, path, true)
				o.hide(secrets, source, path)
				if source == path {
					shown = append(shown, path)
				}
			}
		}
	}
}

// hide covers the secrets that lie in source, which is mounted at target.
func (o *options) hide(secrets []string, source, target string) {
	for _, secret := range secrets {
		if !mount.Within(secret, source) {
			continue
		}
		inside := target + strings.TrimPrefix(secret, source)
		if info, err := os.Stat(secret); err == nil && !info.IsDir() {
			o.bind(os.DevNull, inside, true)
		} else {
			o.add("--tmpfs", inside)
			o.add("--remount-ro", inside)
		}
	}
}

// outermost resolves the paths that exist, and leaves out those that lie in another.
// The root is left out too: it is the home of accounts that have none.
func outermost(paths []string) (kept []string) {
	var resolved []string
	for _, path := range paths {
		if path, err := filepath.EvalSymlinks(path); err == nil && filepath.IsAbs(path) && path != "/" {
			resolved = append(resolved, path)
		}
	}
	slices.Sort(resolved)
	for _, path := range resolved {
		if !slices.ContainsFunc(kept, func(dir string) bool { return mount.Within(path, dir) }) {
			kept = append(kept, path)
		}
	}
	return kept
}

// generatedFiles returns the files that stand in for the host's.
func generatedFiles(hostname string) map[string]string {
	uid, gid := account()
	return map[string]string{
		"/etc/passwd":        fmt.Sprintf("%s:x:%d:%d::%s:%s\nroot:x:0:0::/:/bin/false\nnobody:x:65534:65534::/:/bin/false\n", userName, uid, gid, userHome, shell()),
		"/etc/group":         fmt.Sprintf("%s:x:%d:\nroot:x:0:\nnogroup:x:65534:\n", userName, gid),
		"/etc/hostname":      hostname + "\n",
		"/etc/hosts":         "127.0.0.1 localhost " + hostname + "\n::1 localhost\n",
		"/etc/resolv.conf":   "nameserver " + link.Gateway.String() + "\nsearch .\n",
		"/etc/nsswitch.conf": "passwd: files\ngroup: files\nhosts: files dns\n",
	}
}
