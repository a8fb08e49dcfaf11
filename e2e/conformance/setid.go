package conformance

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"sallyport/e2e/lab"
)

// setModes asks for both bits in each ordinary way, in the current directory.
const setModes = `
touch by-chmod by-fchmod by-fchmodat by-lchmod; chmod 6755 by-fchmodat
mkdir shared; chmod 2775 shared
echo content >/tmp/packed; chmod 6755 /tmp/packed; cp -p /tmp/packed by-cp
tar -C /tmp --mode=6755 -c packed | tar -xp
python3 - <<'END'
import ctypes, errno, os
os.chmod(os.path.abspath("by-chmod"), 0o6755)
os.fchmod(os.open("by-fchmod", os.O_RDONLY), 0o6755)
os.chmod("/proc/self/fd/%d" % os.open("by-lchmod", os.O_PATH), 0o6755)
os.umask(0o022)
os.write(os.open("by-open", os.O_CREAT | os.O_WRONLY, 0o6777), b"written")
os.close(os.open("by-open-empty", os.O_CREAT | os.O_WRONLY, 0o6777))
for refused in (lambda: os.mknod("by-mknod", 0o106755), lambda: os.chmod("/etc/passwd/x", 0o6755),
                lambda: os.setxattr("by-chmod", "security.capability", bytes([0, 0, 0, 2, 128] + [0] * 15))):
    try: refused()
    except OSError: continue
    raise SystemExit("not refused")

def openat2(at, name, flags, mode=0, beneath=8):
    how = (ctypes.c_uint64 * 3)(flags, mode, beneath)
    fd = ctypes.CDLL(None, use_errno=True).syscall(437, at, name, how, ctypes.c_size_t(24))
    return fd if fd >= 0 else errno.errorcode[ctypes.get_errno()]
here, search = os.open(".", os.O_PATH), os.O_PATH | os.O_DIRECTORY
if openat2(here, b".", search) == "ENOSYS" and os.environ["GVISOR"] == "true": raise SystemExit  # it has no such call
assert os.path.samestat(os.fstat(openat2(here, b"shared", search)), os.stat("shared"))  # as tar does
got = [openat2(here, b"..", search), openat2(here, b"none", search), openat2(here, b"/proc/self", search, beneath=0),
       openat2(here, b"by-openat2", os.O_CREAT | os.O_WRONLY, 0o6755), openat2(here, b".", os.O_TMPFILE | os.O_WRONLY, 0o6755)]
assert got == ["EXDEV", "ENOENT", "ENOSYS", "ENOSYS", "ENOSYS"], got
END
cat by-open`

// NoSetIDFiles checks that a sandbox, started with the given flags, leaves no set-uid or
// set-gid file in a writable mount, and that the programs which ask for one still work.
func NoSetIDFiles(t *testing.T, flags ...string) {
	h := lab.NewHome(t)
	dir := writableDir(t, h, "work")
	h.Run(t, slices.Concat([]string{"run", "-v", dir + ":/work", "-w", "/work", "-e", fmt.Sprint("GVISOR=", lab.On(t).GVisor)}, flags, []string{"--", "bash", "-ec", setModes})...).
		OK().WantStdout("written")

	for _, name := range []string{"by-chmod", "by-fchmod", "by-fchmodat", "by-lchmod", "by-cp", "packed", "by-open", "by-open-empty", "shared"} {
		want := fs.FileMode(0o755)
		if name == "shared" {
			want = fs.ModeDir | fs.ModeSetgid | 0o775
		}
		info, err := os.Lstat(filepath.Join(dir, name))
		lab.Check(t, err)
		if info.Mode() != want {
			t.Errorf("%s is %v on the host, want %v", name, info.Mode(), want)
		}
	}
}
