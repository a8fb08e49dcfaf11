package allowlist

import (
	"strings"
	"testing"
)

// gitRule reads a repository and its terms.
func gitRule(t *testing.T, line string) (r GitRule) {
	t.Helper()
	words := strings.Fields(line)
	if err := r.Repo.UnmarshalText([]byte(words[0])); err != nil {
		t.Fatal(err)
	}
	for _, word := range words[1:] {
		r.Push = append(r.Push, PushTerm(word))
	}
	return r
}

func forgeRule(t *testing.T, s string) Rule {
	t.Helper()
	r, err := ParseRule(s)
	if err != nil {
		t.Fatal(err)
	}
	return r
}

// judgeLine returns "allow", or the reason of another verdict, for a method and HOST/PATH.
func judgeLine(p *Policy, line string) string {
	method, rest, _ := strings.Cut(line, " ")
	host, path, _ := strings.Cut(rest, "/")
	a := Attempt{Opaque: method == "SSH"}
	if a.Target, _ = ParseTarget(host, 443); !a.Opaque {
		a.Request = &Request{Method: Method(method), Path: "/" + path}
	}
	d := p.Judge(a)
	if d.Verdict == Deny {
		return string(d.Reason)
	}
	return d.Verdict.String()
}

func wantVerdicts(t *testing.T, p *Policy, want map[Reason][]string) {
	t.Helper()
	for verdict, lines := range want {
		for _, line := range lines {
			if got := judgeLine(p, line); got != string(verdict) {
				t.Errorf("%s: got %s, want %s", line, got, verdict)
			}
		}
	}
}

func TestGitEntriesCloseOtherWritesHoweverTheHostIsAllowed(t *testing.T) {
	entries := []GitRule{gitRule(t, "forge.test/acme/prod"), gitRule(t, "forge.test/acme/** ask")}
	all := []Rule{forgeRule(t, "forge.test"), forgeRule(t, "forge.test:22"), forgeRule(t, "forge.test:8443"), forgeRule(t, "*.forge.test"), forgeRule(t, "*.pkg.test")}
	pushes := func(repos ...string) (lines []string) {
		for _, repo := range repos {
			lines = append(lines, "POST forge.test"+repo+"/git-receive-pack")
		}
		return lines
	}
	for name, p := range map[string]*Policy{
		"rules":  Compile(Spec{Mode: Allowlist, Git: entries, Allow: all}),
		"grants": Compile(Spec{Mode: Allowlist, Git: entries}).WithAnswers(all, nil, nil),
		"open":   Compile(Spec{Mode: Open, Git: entries}),
		"learn":  Compile(Spec{Mode: Allowlist, Git: entries, Learn: true}),
	} {
		t.Run(name, func(t *testing.T) {
			wantVerdicts(t, p.WithCredentials([][]Rule{{forgeRule(t, "api.forge.test"), forgeRule(t, "same.pkg.test")}, {forgeRule(t, "own.pkg.test")}}), map[Reason][]string{
				"allow": append(pushes("/acme/app", "/acme/app.git", "/acme/api", "/acme/group/app.git"),
					"POST forge.test/acme/prod.git/git-upload-pack", "POST forge.test/evil/x.git/git-upload-pack", "GET api.forge.test/repos/a%2fb", "PUT own.pkg.test/x"),
				ReasonPushDenied: append(pushes("/evil/x.git", "/acme/prod", "/acme/prod.git", "/acme/PROD.git", "/acme/%70rod", "/acme/prod.git.git", "/acme/prod.GIT",
					"/acme/prod.wiki.git", "/acme/prod.git/wiki", "/acme/prod/.git", "/acme/prod.", "/acme/prod%20", "/acme/%EF%BD%90rod", "/ACME/app", "/acme%2fapp", "/acme2/app", ":8443/acme/app", ":80/acme/app"),
					"POST forge.test/acme/app/git-receive-pack/", "POST forge.test/acme/app/GIT-RECEIVE-PACK", "PUT forge.test/acme/app/git-receive-pack", "POST gist.forge.test/1.git/git-receive-pack"),
				ReasonAmbiguous: pushes("/acme/app/../../evil/x", "/acme//prod", "/acme/./prod", "/acme/%2e%2e/evil", "/acme/prod;x", "/acme/%2570rod"),
				ReasonOutsideGit: {
					"POST api.forge.test/graphql", "POST uploads.forge.test/x", "PUT forge.test/api/v4/projects/1", "POST forge.test/acme/app/fork", "DELETE forge.test/acme/app",
					"PUT forge.test/acme/app.git/refs/heads/main", "MKCOL forge.test/acme/app.git/objects", "PUT forge.test/acme/app.git/info/lfs/objects/1", "WEBSOCKET forge.test/",
					"POST forge.test/api/v1/repos/acme/prod/contents/info/lfs/locks/verify", "POST forge.test/acme/app.git/info/lfs/locks", "PUT same.pkg.test/x", "get forge.test/",
				},
				ReasonUninspectable: {"SSH forge.test:22", "SSH ssh.forge.test:443", "SSH same.pkg.test:443"},
			})
		})
	}
}

// Some forges take the address of any page of a repository for the repository.
func TestPatternDoesNotLeadBelowARepositoryWithItsOwnEntry(t *testing.T) {
	p := Compile(Spec{Mode: Open, Git: []GitRule{
		gitRule(t, "forge.test/** dev"), gitRule(t, "forge.test/acme/prod"), gitRule(t, "forge.test/base"), gitRule(t, "forge.test/base/* dev"),
	}})
	wantVerdicts(t, p, map[Reason][]string{
		"allow":          {"POST forge.test/acme/production/app/git-receive-pack", "POST forge.test/base/app/git-receive-pack"},
		ReasonPushDenied: {"POST forge.test/acme/prod/src/main/git-receive-pack", "POST forge.test/acme/PROD/src/git-receive-pack"},
	})
}

func TestGitEntryOpensItsHostOnlyForItsRepository(t *testing.T) {
	spec := Spec{Mode: Allowlist, Git: []GitRule{gitRule(t, "forge.test/acme/app dev")}}
	wantVerdicts(t, Compile(spec), map[Reason][]string{
		"allow":          {"GET forge.test/acme/app.git/info/refs", "GET forge.test/acme/app/archive/v1.zip", "POST forge.test/acme/app/info/lfs/objects/batch"},
		ReasonOutsideGit: {"GET forge.test/", "GET forge.test/acme/app2.git/info/refs", "POST forge.test/acme/other/git-upload-pack"},
		ReasonAmbiguous:  {"GET forge.test/acme/app/../other/info/refs", "GET forge.test/acme/app/..%2fother"},
		ReasonNotListed:  {"GET api.forge.test/", "GET forge.test:80/acme/app/info/refs", "SSH forge.test:22"},
	})
	if d := Compile(spec).DecideName(spec.Git[0].Repo.Host); d.Reason != ReasonGit {
		t.Errorf("its name gets %v", d)
	}
	spec.Deny = []Rule{forgeRule(t, "forge.test")}
	wantVerdicts(t, Compile(spec), map[Reason][]string{ReasonDenyRule: {"GET forge.test/acme/app.git/info/refs"}})
}

func TestOnlyANamedRequestOpensAWriteAndNothingOpensAPush(t *testing.T) {
	forge, api := forgeRule(t, "forge.test"), forgeRule(t, "api.forge.test")
	p := Compile(Spec{Mode: Allowlist, Prompt: true, Allow: []Rule{api}, Git: []GitRule{gitRule(t, "forge.test/acme/app ask")}, Requests: []RequestRule{
		{Host: api}, {Host: api, Methods: []Method{"POST"}, Paths: []Glob{"/pulls"}}, {Host: forge, Methods: []Method{"POST"}, Paths: []Glob{"/**"}},
	}}).WithAnswers(nil, nil, map[ActionAt]bool{{forgeRule(t, "forge.test:443"), Action{"POST", "/x/git-receive-pack"}}: true})
	wantVerdicts(t, p, map[Reason][]string{
		"allow":          {"POST api.forge.test/pulls", "GET api.forge.test/x", "POST forge.test/acme/app/git-receive-pack"},
		"ask":            {"POST api.forge.test/graphql", "GET forge.test/acme/app/info/refs"},
		ReasonPushDenied: {"POST forge.test/x/git-receive-pack"},
	})
	target, _ := ParseTarget("api.forge.test", 443)
	if d := p.DecideRequest(target, Request{Method: "GET", Path: "/x", Override: "parameter _method"}); d.Reason != ReasonAmbiguous {
		t.Errorf("an override gets %v", d)
	}
}

func TestPatternsNameBranchesUnlessTheyAreFullNames(t *testing.T) {
	r := gitRule(t, "forge.test/a agent/* dev refs/tags/v* ask")
	for ref, want := range map[string]bool{
		"refs/heads/agent/x": true, "refs/heads/dev": true, "refs/tags/v1": true, "refs/heads/agent/x/y": false, "refs/heads/Dev": false,
		"refs/heads/ask": false, "refs/tags/dev": false, "refs/for/dev": false, "refs/heads/v1": false,
	} {
		if r.Takes(ref) != want {
			t.Errorf("%s: want %v", ref, want)
		}
	}
}
