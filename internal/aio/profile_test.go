package aio

import (
	"slices"
	"testing"

	"sallyport/internal/allowlist"
)

func TestIsImage(t *testing.T) {
	for name, want := range map[string]bool{
		"ghcr.io/agent-infra/sandbox:1.11.0":             true,
		"mirror.test:5000/agent-infra/sandbox@sha256:ab": true,
		"registry.test/public/all-in-one-sandbox":        true,
		"ghcr.io/agent-infra/sandbox-tools:1":            false,
		"not-agent-infra/sandbox":                        false,
	} {
		if IsImage(name, nil) != want {
			t.Errorf("IsImage(%q) = %v", name, !want)
		}
	}
	if !IsImage("mine:1", []string{"/opt/gem/run.sh"}) {
		t.Error("an image built on AIO's is not recognised")
	}
}

func TestTheUsersVariablesWin(t *testing.T) {
	l := Launch{UID: 1001, GID: 1002, Workspace: "/workspace", MaxShellSessions: 20, Chosen: map[string]string{"USER": "me", "USER_GID": "7", "TZ": "Europe/Oslo"}}
	for _, want := range []string{"USER=me", "USER_UID=1001", "USER_GID=7", "TZ=Europe/Oslo", "WORKSPACE=/workspace", "MAX_SHELL_SESSIONS=20"} {
		if !slices.Contains(l.Env(), want) {
			t.Errorf("%q lacks %s", l.Env(), want)
		}
	}
	if user, env := l.User(); user != "1001:7" || !slices.Contains(env, "HOME=/home/me") {
		t.Errorf("commands run as %s with %q", user, env)
	}
}

func TestBackgroundNamesRaiseNoPromptButCanBeAllowed(t *testing.T) {
	verdict := func(name string, allow ...allowlist.Rule) allowlist.Verdict {
		host, _ := allowlist.ParseHost(name)
		spec := allowlist.Spec{Mode: allowlist.Allowlist, Prompt: true, Unasked: QuietHosts(), Allow: allow}
		return allowlist.Compile(spec).Decide(allowlist.Target{Host: host, Port: 443}).Verdict
	}
	got := []allowlist.Verdict{verdict("redirector.gvt1.com"), verdict("www.googleapis.com"), verdict("update.googleapis.com", QuietHosts()...)}
	if want := []allowlist.Verdict{allowlist.Deny, allowlist.Ask, allowlist.Allow}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
