package review

import (
	"bytes"
	"context"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"sallyport/internal/guest/fill"
	"sallyport/internal/workspace"
	"sallyport/internal/workspace/scan"
)

func TestMain(m *testing.M) {
	home, err := os.MkdirTemp("", "home")
	if err == nil {
		err = os.WriteFile(filepath.Join(home, ".gitconfig"), []byte("[user]\nname = Some User\nemail = user@example.test\n[init]\ndefaultBranch = main\n"+
			"[protocol \"file\"]\nallow = always\n[core]\nfsync = none\n[advice]\ndetachedHead = false\n"), 0o600)
	}
	if err != nil {
		panic(err)
	}
	for name, value := range map[string]string{"HOME": home, "XDG_CONFIG_HOME": "", "GIT_CONFIG_NOSYSTEM": "1"} {
		os.Setenv(name, value)
	}
	defer os.RemoveAll(home)
	m.Run()
}

// rig is a user's folder and a copy of it, in plain folders of this machine. $RAN names a file
// that hostile programs write to, and which must never exist.
type rig struct {
	*testing.T
	top, host, copy string
	store           workspace.Store
	notes           []string
}

// project is a repository with one commit.
const project = `git init -q; seq 20 >a; echo b >b; mkdir d; echo c >d/c; echo /ignored >.gitignore; git add .; git commit -qm first;`

func newRig(t *testing.T, setUp string, edit ...func(*workspace.Options)) *rig {
	t.Helper()
	r := bareRig(t)
	r.onHost(setUp)
	if err := r.makeCopy(edit...); err != nil {
		t.Fatal(err)
	}
	return r
}

func bareRig(t *testing.T) *rig {
	t.Parallel()
	top, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	r := &rig{T: t, top: top, host: top + "/host", copy: top + "/copy", store: workspace.Store(top + "/store")}
	r.sh(top, "mkdir host copy")
	t.Cleanup(func() {
		if ran, err := os.ReadFile(top + "/ran"); err == nil {
			t.Errorf("this ran on the host: %s", ran)
		}
	})
	return r
}

func (r *rig) makeCopy(edit ...func(*workspace.Options)) error {
	o := workspace.Options{Dir: r.host, Cache: r.top + "/cache"}
	for _, e := range edit {
		e(&o)
	}
	source, err := workspace.Prepare(r.Context(), r.store, o)
	if err != nil {
		return err
	}
	var sent bytes.Buffer
	notes, err := source.Send(r.Context(), &sent)
	if err != nil {
		return err
	}
	r.notes = append(source.Notes, notes...)
	if err := fill.Unpack(r.Context(), &sent, r.copy, os.Getuid(), os.Getgid()); err != nil {
		return err
	}
	return source.Filled()
}

func (r *rig) sh(dir, script string) string {
	r.Helper()
	cmd := exec.Command("bash", "-euc", script)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), "RAN="+r.top+"/ran", "TOP="+r.top)
	out, err := cmd.CombinedOutput()
	if err != nil {
		r.Fatalf("%s: %v\n%s", script, err, out)
	}
	return strings.TrimRight(string(out), "\n")
}

func (r *rig) onHost(script string) string { r.Helper(); return r.sh(r.host, script) }
func (r *rig) inCopy(script string) string { r.Helper(); return r.sh(r.copy, script) }

func (r *rig) scanner(ctx context.Context, request io.Reader) (io.ReadCloser, error) {
	var reply bytes.Buffer
	return io.NopCloser(&reply), scan.Run(ctx, r.copy, request, &reply)
}

func (r *rig) review() *workspace.Review {
	r.Helper()
	review, err := r.store.Review(r.Context(), r.scanner)
	if err != nil {
		r.Fatal(err)
	}
	r.Cleanup(review.Close)
	return review
}

func (r *rig) show(d workspace.Display) string {
	r.Helper()
	var out strings.Builder
	if _, err := r.review().Show(r.Context(), &out, d); err != nil {
		r.Fatal(err)
	}
	return out.String()
}

func (r *rig) wantChanges(want string) {
	r.Helper()
	r.want(strings.Join(strings.Fields(r.show(workspace.Display{View: workspace.NamesAndStatus})), " "), want)
}

func (r *rig) try(o workspace.ApplyOptions) error {
	o.Before = func(*workspace.Review) {}
	_, err := r.store.Apply(r.Context(), r.scanner, o)
	return err
}

func (r *rig) apply(o ...workspace.ApplyOptions) {
	r.Helper()
	if err := r.try(append(o, workspace.ApplyOptions{})[0]); err != nil {
		r.Fatal(err)
	}
}

// everything describes a checkout's files, refs and index.
const everything = `find . -path ./.git -prune -o -printf '%p %y %m %l\n' -type f -exec cksum {} + | sort; if test -e .git; then git for-each-ref; git ls-files -s; fi`

// wantRefusal checks that apply fails, and changes nothing.
func (r *rig) wantRefusal(o workspace.ApplyOptions, message string) {
	r.Helper()
	before := r.onHost(everything)
	if err := r.try(o); err == nil || !strings.Contains(err.Error(), message) {
		r.Errorf("apply gave %v, want %q", err, message)
	}
	r.want(r.onHost(everything), before)
}

func (r *rig) want(got, want string) {
	r.Helper()
	if got != want {
		r.Errorf("got:\n%s\nwant:\n%s", got, want)
	}
}

func (r *rig) wantIn(got string, wants ...string) {
	r.Helper()
	for _, want := range wants {
		if !strings.Contains(got, want) {
			r.Errorf("%q is not in:\n%s", want, got)
		}
	}
}

func lines(all []string) string { return strings.Join(all, "\n") }
