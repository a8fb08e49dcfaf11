package fileapi

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"sallyport/api/files"
	"sallyport/internal/agentclient"
	"sallyport/internal/guest/account"
)

// newWideRig is newRig with reach=sandbox.
func newWideRig(t *testing.T) *rig {
	r := newRig(t)
	r.Files = r.InSandbox()
	return r
}

func (r *rig) write(name files.Path, content string) error {
	return errOf(r.Write(r.ctx, files.WriteRequest{Path: name}, strings.NewReader(content)))
}

func TestTheWholeSandboxCanBeReached(t *testing.T) {
	r := newWideRig(t)
	r.box.Dir = r.top
	r.link("link", "../out")
	for _, dir := range []files.Path{"../out", files.Path(r.path("../out")), "link"} {
		r.put("../out/secret", "s")
		for _, err := range append(r.reads(dir), r.changesWithoutManifest(dir)...) {
			must(t, err)
		}
	}
	must(t, r.write("relative", "here"))
	r.has("relative", "here")

	r.mount("../ro", true)
	r.mount("../rw", false)
	r.refuses(r.write("../ro/a", "x"), files.ReadOnly)
	for _, fixed := range []files.Path{".", "..", "../rw"} {
		r.refuses(r.Delete(r.ctx, files.DeleteRequest{Path: fixed, Recursive: true}), files.InvalidPath)
	}
	r.refuses(r.Apply(r.ctx, files.Manifest{Files: []files.File{{Path: "../out/new"}}}), files.InvalidPath)
}

func TestWritesToTheSandboxAreAShells(t *testing.T) {
	r := newWideRig(t)
	r.put("../out/a", "a long old text", "../out/locked", "old")
	must(t, os.Link(r.path("../out/a"), r.path("../out/b")))
	r.link("link", "../out/a")
	r.link("dangling", "../out/new")
	must(t, r.write("link", "new"))
	must(t, r.write("dangling", "made"))
	r.has("../out/b", "new")
	r.has("../out/new", "made")

	must(t, os.Chmod(r.path("../out/locked"), 0o444))
	r.refuses(r.write("../out/locked", "new"), files.PermissionDenied)
	r.has("../out/locked", "old")
	r.refuses(r.write("../out/dir/", "x"), files.IsDirectory)
	r.lacks("../out/dir")
	must(t, unix.Mkfifo(r.path("../out/fifo"), 0o666))
	r.refuses(r.write("../out/fifo", "x"), files.NotFile)

	for _, appending := range []bool{false, true} {
		equal(t, ok(r.Write(r.ctx, files.WriteRequest{Path: "/dev/null", Append: appending, Mode: "0600"}, strings.NewReader("gone"))).Bytes, 4)
	}
	equal(t, string(ok(r.drain(r.Open(r.ctx, files.Request{Path: "/dev/null"})))), "")
	r.refuses(errOf(r.Read(r.ctx, files.ReadRequest{Path: "/dev/zero"})), files.NotFile)
}

func TestTheAgentsOwnProcessIsOutOfReach(t *testing.T) {
	r := newWideRig(t)
	r.box.User.UID, r.box.User.GID = os.Geteuid(), os.Getegid() // whom the modes let in
	r.put("file", "x")
	open := ok(os.Open(r.path("file")))
	defer open.Close()
	pid, tid := os.Getpid(), ok(os.ReadDir("/proc/self/task"))[1].Name()
	r.link("link", "/proc/self")

	for _, dir := range []string{"/proc/self", "/proc/thread-self", "link", fmt.Sprint("/proc/", pid), "/proc/" + tid, fmt.Sprint("/proc/", pid, "/task/", tid)} {
		for _, entry := range []string{"environ", "maps", "mem", "stat", fmt.Sprint("fd/", open.Fd()), "root" + r.path("file")} {
			name := files.Path(dir + "/" + entry)
			r.refuses(errOf(r.Read(r.ctx, files.ReadRequest{Path: name})), files.PermissionDenied)
			r.refuses(errOf(r.Stat(r.ctx, files.StatRequest{Path: name})), files.PermissionDenied)
			r.fails("read", object{"file": name}, "permission_denied")
		}
		r.refuses(errOf(r.List(r.ctx, files.ListRequest{Path: files.Path(dir + "/fd")})), files.PermissionDenied)
		r.refuses(errOf(r.drain(r.Pack(r.ctx, files.PackRequest{Path: files.Path(dir + "/"), Exclude: &[]string{"mem", "pagemap", "clear_refs", "net", "task"}}))), files.PermissionDenied)
		equal(t, ok(r.Grep(r.ctx, files.GrepRequest{Path: files.Path(dir), Pattern: "r-xp", Glob: "maps"})).Matches, []files.Match{})
		ok(r.Read(r.ctx, files.ReadRequest{Path: files.Path(dir + "/status")}))
		r.refuses(r.write(files.Path(dir+"/comm"), "renamed"), files.PermissionDenied)
	}
	ok(r.Read(r.ctx, files.ReadRequest{Path: "/proc/mounts"}))

	other := exec.CommandContext(t.Context(), "sleep", "60")
	must(t, other.Start())
	t.Cleanup(func() { _ = other.Wait() }) // the test's context has killed it
	ok(r.Read(r.ctx, files.ReadRequest{Path: files.Path(fmt.Sprint("/proc/", other.Process.Pid, "/maps"))}))
}

func TestRootsFileRoutesCannotTraceOtherProcesses(t *testing.T) {
	needRoot(t)
	r := newWideRig(t)
	r.box.User = account.User{}
	other := exec.CommandContext(t.Context(), "sleep", "600")
	other.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 65534, Gid: 65534}}
	must(t, other.Start())
	t.Cleanup(func() { _ = other.Wait() })
	in := fmt.Sprintf("/proc/%d/", other.Process.Pid)
	must(t, errOf(r.Read(r.ctx, files.ReadRequest{Path: files.Path(in + "status")})))
	r.refuses(errOf(r.Stat(r.ctx, files.StatRequest{Path: files.Path(in + "root/etc")})), files.PermissionDenied)
}

func TestContentOfAKnownLengthIsWrittenWholeOrNotAtAll(t *testing.T) {
	r := newWideRig(t)
	content := strings.Repeat("0123456789", 100_001)
	write := func(sent string) error {
		return errOf(r.Write(r.ctx, files.WriteRequest{Path: "a"}, agentclient.Sized{Reader: strings.NewReader(sent), Length: int64(len(content))}))
	}
	must(t, write(content))
	if write(strings.Repeat("x", len(content)-1)) == nil {
		t.Error("content that ended early was accepted")
	}
	r.has("a", content)
}
