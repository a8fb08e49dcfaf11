package config

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestDraftMeansTheSameElsewhere(t *testing.T) {
	lookup := func(string) (string, bool) { return "/hunter2", true }
	source, moved := filepath.Join(t.TempDir(), "a.yaml"), filepath.Join(t.TempDir(), "b.yaml")
	wantEqual(t, os.WriteFile(source, []byte(`
models: [{api_key: foreign}]
shared: &shared {approval: deny, allow_domains: &names [a.test]}
sandbox:
  # why this image
  image: debian:12
  seccomp: profile.json
  environment: {TOKEN: $TOKEN, VERSION: 1.10, PRICE: $$5}
  mounts: [{host_path: ./src, container_path: /src}, {host_path: ~/x, container_path: /x}, {host_path: $DIR, container_path: /y}]
  network:
    <<: *shared
    upstream_proxy_except: *names
    presets: pypi
    deny_domains: [b.test] # why not
launcher:
  deerflow_dir: flow
  clients: [{name: ci, key: 0123456789abcdef0123456789abcdef, mount_roots: [ci]}]
`), 0o600), nil)

	draft := must(NewDraft(source, false))
	draft.Add("sandbox.network.allow_domains", "*.new.test", "note\n    mode: open\u2028")
	draft.Add("sandbox.network.deny_domains", "c.test", "")
	draft.Add("sandbox.network.presets", "npm", "")
	content := must(draft.Bytes("heading\nsandbox: {}"))
	wantEqual(t, os.WriteFile(moved, content, 0o600), nil)

	want, got := must(Load(source, lookup)), must(Load(moved, lookup))
	n := &got.Sandbox.Network
	wantEqual(t, []string{n.Allow[1].String(), n.Deny[1].String(), string(n.Presets[1])}, []string{"*.new.test", "c.test", "npm"})
	n.Allow, n.Deny, n.Presets = append(n.Allow[:1], n.Allow[2:]...), n.Deny[:1], n.Presets[:1]
	n.Origins.File--
	wantEqual(t, got.Sandbox, want.Sandbox)
	wantEqual(t, got.Launcher, want.Launcher)
	for text, kept := range map[string]bool{"# why this image": true, "# why not": true, "hunter2": false, "foreign": false} {
		if strings.Contains(string(content), text) != kept {
			t.Errorf("%q: want it kept: %v, in:\n%s", text, kept, content)
		}
	}
}

func TestDraftNeedsAFile(t *testing.T) {
	missing := filepath.Join(t.TempDir(), "missing")
	must(NewDraft(missing, true))
	for _, path := range []string{missing, os.DevNull} {
		if _, err := NewDraft(path, false); err == nil {
			t.Errorf("copied %s", path)
		}
	}
}
