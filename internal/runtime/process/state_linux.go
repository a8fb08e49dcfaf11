package process

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strings"

	"sallyport/internal/errkind"
)

// role is one of an instance's two helpers.
type role string

const (
	supervisor role = "supervisor"
	sidecar    role = "sidecar"
)

// fileName names a helper's identity (.json), output (.log) or socket (.sock). Sandboxes
// outlive upgrades, so these names cannot change.
func (r role) fileName(extension string) string {
	if r == supervisor {
		return "keeper" + extension
	}
	return string(r) + extension
}

// networks are the kinds of socket on which the helpers listen.
var networks = map[role]string{supervisor: "unixpacket", sidecar: "unix"}

const (
	exitFile = "exit"

	lastLines = 10
	lastBytes = 4 << 10
)

// dir is an instance's directory. The sandbox sees only some directories in it.
type dir string

func (r *Runtime) dir(instance string) dir {
	// Even an empty or odd name must be one entry below the root, since Remove deletes it.
	if !filepath.IsLocal(instance) || instance == "." || strings.Contains(instance, "/") {
		instance = fmt.Sprintf(".%x-", instance)
	}
	return dir(filepath.Join(r.root, instance))
}

func (d dir) file(name string) string { return filepath.Join(string(d), name) }

// check returns errkind.Gone if there is no such instance.
func (d dir) check() error {
	_, err := os.Stat(string(d))
	if errors.Is(err, fs.ErrNotExist) {
		return errkind.Gone
	}
	return err
}

// create returns an empty file, in place of any old one.
func (d dir) create(name string) (*os.File, error) {
	return os.OpenFile(d.file(name), os.O_RDWR|os.O_CREATE|os.O_TRUNC|os.O_APPEND, 0o600)
}

// atSocket calls use with an address of a helper's socket that is short, however long the home's path.
func (d dir) atSocket(who role, use func(path string) error) error {
	f, err := os.Open(string(d))
	if err != nil {
		return cmp.Or(d.check(), err)
	}
	defer f.Close()
	return use(fmt.Sprintf("/proc/self/fd/%d/%s", f.Fd(), who.fileName(".sock")))
}

// listen makes a helper's socket. Since it listens before the helper has started, nobody has to poll.
func (d dir) listen(who role) (file *os.File, err error) {
	err = d.atSocket(who, func(path string) error {
		_ = os.Remove(path) // left by an earlier helper
		l, err := net.ListenUnix(networks[who], &net.UnixAddr{Name: path})
		if err != nil {
			return err
		}
		l.SetUnlinkOnClose(false)
		defer l.Close()
		file, err = l.File()
		return err
	})
	return file, err
}

func (d dir) dial(ctx context.Context, who role) (conn *net.UnixConn, err error) {
	err = d.atSocket(who, func(path string) error {
		conn, err = new(net.Dialer).DialUnix(ctx, networks[who], nil, &net.UnixAddr{Name: path})
		return err
	})
	return conn, err
}

func (d dir) lastOutput(who role) string {
	f, err := os.Open(d.file(who.fileName(".log")))
	if err != nil {
		return ""
	}
	defer f.Close()
	size, _ := f.Seek(0, io.SeekEnd)
	end, _ := io.ReadAll(io.NewSectionReader(f, max(0, size-lastBytes), lastBytes))
	lines := strings.Split(strings.TrimRight(string(end), "\n"), "\n")
	return strings.Join(lines[max(0, len(lines)-lastLines):], "\n")
}
