package config

import (
	"slices"
	"testing"

	"sallyport/internal/allowlist"
)

func TestFlagsAddAndOverride(t *testing.T) {
	c := mustDecode(t, fullText())
	err := Flags{
		Image: "debian:12", Mode: "Allowlist", Approval: "prompt",
		Allow:   []string{"ALLOWED.test", "*.co.uk"},
		Volumes: []string{".:/workspace:rw,writable-git", "~/a:/a:ro", "b/c:/b/", "named:/n", "/srv/../d:/d"},
		Env:     []string{"TOKEN=a=$b", "MODEL", "VERSION", "PRICE="},
	}.Apply(c, "/cwd", testEnv)
	if err != nil {
		t.Fatal(err)
	}
	want := mustDecode(t, fullText()).Sandbox
	want.Image, want.Network.Mode, want.Network.Prompt = "debian:12", allowlist.Allowlist, true
	want.Network.Allow = rules("allowed.test", "*.allowed.test:22", "*.co.uk")
	want.Network.Origins.Flag = rules("allowed.test", "*.co.uk")
	want.Mounts = append(want.Mounts[1:],
		Mount{HostPath: "/cwd", ContainerPath: "/workspace", WritableGit: true},
		Mount{HostPath: "/home/me/a", ContainerPath: "/a", ReadOnly: true},
		Mount{HostPath: "/cwd/b/c", ContainerPath: "/b"},
		Mount{Volume: "named", ContainerPath: "/n"},
		Mount{HostPath: "/d", ContainerPath: "/d"},
	)
	want.Environment["TOKEN"], want.Environment["MODEL"], want.Environment["PRICE"] = "a=$b", "small", ""
	wantEqual(t, c.Sandbox, want)
	wantEqual(t, c.Sandbox.Validate(), nil)
	wantEqual(t, c.Notes, []string{"--allow: " + allowRuleNote(rules("*.co.uk")[0])})
}

func TestBadFlagsAreNamedAndChangeNothing(t *testing.T) {
	for want, f := range map[string]Flags{
		"^--image: ":                {Image: "a b"},
		"^--mode: ":                 {Image: "debian:12", Mode: "closed"},
		"^--approval: ":             {Mode: "isolated", Approval: "yes"},
		"^--allow: ":                {Allow: []string{"a.test", "*"}},
		"^-v .*SOURCE:PATH":         {Volumes: []string{"a:/workspace", "/a"}},
		"^-v .*must be absolute":    {Volumes: []string{"a:b"}},
		"^-v .*volume's name":       {Volumes: []string{"a b:/b"}},
		`^-v .*unknown option "z"`:  {Volumes: []string{"a:/b:ro,z"}},
		"^-v .*contradict":          {Volumes: []string{"a:/b:ro,rw"}},
		"^-v .*cannot have a writa": {Volumes: []string{".:/b:ro,writable-git"}},
		"^-v .*same path":           {Volumes: []string{"a:/b", "c:/b/"}},
		"^-e: ":                     {Env: []string{"A=b", "=" + password}},
	} {
		c := mustDecode(t, fullText())
		wantError(t, f.Apply(c, "/cwd", testEnv), want)
		wantEqual(t, c, mustDecode(t, fullText()))
	}
}

func TestFlagsDoNotLeakBetweenCopiesOfANetwork(t *testing.T) {
	first := Default().Sandbox.Network
	first.Allow = slices.Grow(rules("shared.test"), 4)
	second := first
	must(Flags{Allow: []string{"first.test"}}.ApplyNetwork(&first))
	must(Flags{Allow: []string{"second.test"}}.ApplyNetwork(&second))
	wantEqual(t, first.Allow, rules("shared.test", "first.test"))
}

func TestAllowInIsolatedModeGetsANote(t *testing.T) {
	notes := must(Flags{Mode: "isolated", Allow: []string{"a.test"}}.ApplyNetwork(&Default().Sandbox.Network))
	wantEqual(t, notes, []string{"--allow: rules have no effect in isolated mode; add --mode allowlist"})
}
