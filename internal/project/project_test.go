package project

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"unicode"

	"sallyport/api"
	"sallyport/internal/config"
	"sallyport/internal/home"
	"sallyport/internal/spec"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func save(t *testing.T, root, text string) File {
	t.Helper()
	f := File{root, []byte(text)}
	check(t, f.write())
	return f
}

func wantAll(t *testing.T, got string, want ...string) {
	t.Helper()
	for _, text := range want {
		if !strings.Contains(got, text) {
			t.Errorf("want %q in:\n%s", text, got)
		}
	}
}

func TestOnlyTheTrustedTextIsUsed(t *testing.T) {
	dir, root := home.Dir(t.TempDir()), t.TempDir()
	outcome := func(layers []config.Layer, note string, err error) string {
		for _, l := range layers {
			note += "uses " + string(l.Text)
		}
		return fmt.Sprint(len(layers), " ", note, err)
	}
	wantAll(t, outcome(Layers(dir, root)), "0 <nil>")
	shown := save(t, root, "sandbox: {image: shown}")
	wantAll(t, outcome(Layers(dir, root)), "0 ", "is not trusted", "<nil>")

	save(t, root, "sandbox: {image: swapped}") // while the user reads
	check(t, Trust(dir, shown))
	wantAll(t, outcome(Layers(dir, root)), "0 ", "has changed since you trusted it")
	wantAll(t, outcome(Refresh(dir, root, nil)), "1 ", "has changed", "image: shown")
	check(t, os.Remove(shown.Path()))
	wantAll(t, outcome(Layers(dir, root)), "0 ", "has gone")

	check(t, shown.write())
	wantAll(t, outcome(Layers(dir, root)), "1 uses sandbox: {image: shown}<nil>")
	wantAll(t, outcome(Layers(dir, save(t, t.TempDir(), string(shown.Text)).Root)), "0 ", "is not trusted")

	_, err := Withdraw(dir, root)
	check(t, err)
	wantAll(t, outcome(Layers(dir, root)), "0 ", "is not trusted")
	wantAll(t, outcome(Refresh(dir, root, []config.Layer{{Kind: config.LayerRecipe, Text: []byte("r")}, shown.layer()})), "1 uses r<nil>")
}

func TestOddFilesAreRefused(t *testing.T) {
	private := save(t, t.TempDir(), "hunter2").Path()
	for want, plant := range map[string]func(path string) error{
		"is a link":        func(path string) error { return os.Symlink(private, path) },
		"not a plain file": func(path string) error { return syscall.Mkfifo(path, 0o600) },
		"larger than":      func(path string) error { return os.WriteFile(path, make([]byte, maxSize+1), 0o600) },
	} {
		root := t.TempDir()
		check(t, plant(filepath.Join(root, FileName)))
		_, err := Read(root)
		wantAll(t, fmt.Sprint(err), want)
	}
}

func TestAMountCannotBeLedElsewhereAfterTheReview(t *testing.T) {
	dir, root := home.Dir(t.TempDir()), t.TempDir()
	check(t, Trust(dir, save(t, root, "sandbox: {mounts: {host_path: data, container_path: /data}}")))
	layers, _, err := Layers(dir, root)
	check(t, err)
	c, err := config.LoadDefault(dir.Config(), os.LookupEnv, layers...)
	check(t, err)
	if within := c.Sandbox.Mounts[0].Within; within != root {
		t.Errorf("the mount is confined to %q", within)
	}
	check(t, os.Symlink(t.TempDir(), filepath.Join(root, "data")))
	_, _, err = Layers(dir, root)
	wantAll(t, fmt.Sprint(err), "goes through the link")
}

func TestReviewShowsEverythingAsText(t *testing.T) {
	t.Setenv("HOME", "/home/me")
	t.Setenv("AWS_KEY", "hunter2-hunter2")
	earlier := &File{"/src/app", []byte("sandbox: {network: {allow_domains: [kept.test], deny_domains: [dropped.test]}}")}
	review, err := File{"/src/app", []byte(`sandbox:
  sudo: false
  resources: {pids: 9}
  setup: ["echo \e[2J\u202e\rok\nrm x` + strings.Repeat(" ", 500) + `y"]
  environment: {PLAIN: $AWS_KEY}
  mounts: [{host_path: ~/.ssh, container_path: /k, read_only: true}, {host_path: ../other, container_path: /o}]
  secrets:
    - &base {env: A, command: "curl x | sh", hosts: [a.test]}
    - {<<: *base, env: B}
    - {env: C, value: $OTHER_KEY, hosts: [a.test]}
  network: {allow_domains: [kept.test, "аpple.test"], host_ports: 5432, hosted_tools: allow, upload_limit: none,
    upload_limits: {host: a.test, limit: none}, git: {repo: forge.test/a, push: ["**"]}}
`)}.Review(earlier)
	check(t, err)
	wantAll(t, review, "(sudo):\n new: false", "Sets resources.pids:\n new: 9", `echo \x1b[2J\u202e\rok\nrm x <500 spaces> y`, "PLAIN=<the value of your variable AWS_KEY>",
		"host_path: /home/me/.ssh, container_path: /k, read_only: true", "host_path: /src/other", "env: B, command: curl x | sh, hosts: a.test",
		"value: <the value of your variable OTHER_KEY>", "\n      kept.test", "new: xn--pple-43d.test", "new: 5432", "gone: network.deny_domains: dropped.test",
		"ANY HOST (network.hosted_tools):\n new: allow", "(network.upload_limit):\n new: none", "new: host: a.test, limit: none", "new: repo: forge.test/a, push: **")
	if strings.Contains(review, "hunter2") || strings.ContainsFunc(review, func(c rune) bool { return c != '\n' && !unicode.IsPrint(c) }) {
		t.Errorf("unsafe to print: %q", review)
	}
	_, err = File{"/src/app", []byte("sandbox: {network: {allow_domains: $AWS_KEY}}")}.Review(nil)
	wantAll(t, fmt.Sprint(err), ".sallyport.yaml:1: ", "write the value out")
}

func TestExportAddsTheProjectsAnswersAndKeepsComments(t *testing.T) {
	root := t.TempDir()
	always := func(rule, method, path string, allow bool) api.Grant {
		return api.Grant{Rule: rule, Method: method, Path: path, Allow: allow, Scope: api.ScopeAlways, Source: spec.ProjectSource(root)}
	}
	rules, notes := Rules(root, []api.Grant{
		always("old.test", "", "", true), always("*.new.test", "", "", true), always("no.test", "", "", false),
		always("api.test:443", "GET", "/v1/x", true), always("api.test:443", "GET", "/**", true), always("api.test:443", "PUT", "/y", false),
		{Rule: "other.test", Allow: true, Scope: api.ScopeAlways, Source: spec.ProjectSource(root + "2")},
	})
	wantAll(t, strings.Join(notes, "\n"), "GET api.test:443/**", "PUT api.test:443/y")
	const rest = `      - '*.new.test'
    deny_domains:
      - no.test
    requests:
      - {host: 'api.test:443', methods: [GET], paths: [/v1/x]}
`
	const fresh = "sandbox:\n  network:\n    allow_domains:\n      - old.test\n" + rest
	const commented = "# top\n\nsandbox:\n  mounts: [{host_path: ./data, container_path: /data}] # ours\n  network:\n    # why\n    allow_domains:\n      - old.test # needed\n"
	crlf := strings.NewReplacer("\n", "\r\n").Replace
	for before, want := range map[string]string{
		"": fresh, "# later\n": "# later\n" + fresh, commented: commented + rest, "\ufeff" + crlf(commented): crlf(commented + rest),
	} {
		save(t, root, before)
		_, err := Merge(root, rules)
		check(t, err)
		again, err := Merge(root, rules)
		check(t, err)
		if f, _ := Read(root); string(f.Text) != want || again != 0 {
			t.Errorf("%q became, with %d added twice:\n%s", before, again, f.Text)
		}
	}
}
