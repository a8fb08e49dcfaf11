package mount

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"sallyport/internal/runtime"
)

// hidingTree makes files, and a link for each entry that is written NAME>TARGET.
func hidingTree(t *testing.T, entries ...string) string {
	t.Helper()
	dir, err := filepath.EvalSymlinks(t.TempDir())
	for _, entry := range entries {
		name, target, isLink := strings.Cut(entry, ">")
		name = filepath.Join(dir, name)
		if err = errors.Join(err, os.MkdirAll(filepath.Dir(name), 0o755)); isLink {
			err = errors.Join(err, os.Symlink(target, name))
		} else {
			err = errors.Join(err, os.WriteFile(name, nil, 0o644))
		}
	}
	if err != nil {
		t.Fatal(err)
	}
	return dir
}

func planHiding(dir, patterns string, more ...runtime.Mount) (*Plan, error) {
	return Resolve(Request{Blanks: "/blanks", Mounts: append(more, runtime.Mount{HostPath: dir, ContainerPath: "/w", Hide: strings.Fields(patterns)})})
}

func TestMasksAndTheirPins(t *testing.T) {
	dir := hidingTree(t, ".env", "keys/a.pem", "a/b/c.pem", "a/node_modules/d.pem", "out>/usr", "same>.env", "a/loop>..", "dangling>nowhere")
	for patterns, want := range map[string]string{
		".env":                 "/w/.env=file",
		"keys **/*.pem":        "/w/a /w/keys=dir /w/a/b /w/a/b/c.pem=file",
		"a/node_modules/*":     "/w/a /w/a/node_modules /w/a/node_modules/d.pem=file",
		"same .env":            "/w/.env=file",
		"missing out dangling": "",
		".env/below out/bin":   "",
	} {
		p, err := planHiding(dir, patterns)
		if err != nil {
			t.Fatalf("%s: %v", patterns, err)
		}
		var got []string
		for _, m := range p.Mounts[1:] {
			if !p.isMask(m) {
				got = append(got, m.Target)
			} else if got = append(got, m.Target+"="+filepath.Base(m.Source)); !slices.Contains(p.CheckArgs(), "--read-only="+m.Target) {
				t.Errorf("the agent does not check %s", m.Target)
			}
		}
		if strings.Join(got, " ") != want || want == "" && !strings.Contains(strings.Join(p.Notes, ""), "matches no file") {
			t.Errorf("%s gives %q and %q, want %q", patterns, got, p.Notes, want)
		}
	}
}

func TestWhatCannotBeHiddenIsRefused(t *testing.T) {
	dir := hidingTree(t, ".env>.env.local", ".env.local", "conf>real", "real/key", "keys/id")
	for _, c := range []struct {
		patterns, want string
		more           []runtime.Mount
	}{
		{".env", ".env.local\" itself", nil},
		{"conf/key", "real/key\" itself", nil},
		{"keys", "would show it", []runtime.Mount{{HostPath: dir + "/keys/id", ContainerPath: "/id", ReadOnly: true}}},
		{"keys", "would lie in it", []runtime.Mount{{Volume: "v", ContainerPath: "/w/keys/v"}}},
	} {
		if _, err := planHiding(dir, c.patterns, c.more...); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: %v, want %q", c.patterns, err, c.want)
		}
	}
}

func TestAMaskTakesThePlaceOfGuardsAndIsInEveryMount(t *testing.T) {
	dir := hidingTree(t, ".git/config", ".git/HEAD", ".git/hooks/a", ".git/objects/a", ".git/refs/a")
	p, err := planHiding(dir, ".git/config", runtime.Mount{HostPath: dir, ContainerPath: "/other", ReadOnly: true})
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, m := range p.Mounts {
		if strings.HasSuffix(m.Target, "/config") {
			got = append(got, m.Target+"="+m.Source)
		}
	}
	if want := []string{"/other/.git/config=/blanks/file", "/w/.git/config=/blanks/file"}; !slices.Equal(got, want) || !slices.Contains(p.CheckArgs(), "--guarded=/other") {
		t.Errorf("got %q, checked by %q", got, p.CheckArgs())
	}
}
