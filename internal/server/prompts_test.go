package server_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"sallyport/api"
	"sallyport/internal/approval"
	"sallyport/internal/config"
	"sallyport/internal/sandbox/sandboxtest"
)

// ask has a sandbox be refused some targets, and returns their prompts as they are then listed.
func (r *rig) ask(id string, box *sandboxtest.Instance, targets ...string) (prompts []api.Prompt) {
	r.Helper()
	for _, target := range targets {
		box.Reaches(target)
		r.AwaitPrompt(id, target, 0)
	}
	var list api.PromptList
	r.decode(r.call(http.StatusOK, "GET /v1/prompts", ""), &list)
	return slices.DeleteFunc(list.Prompts, func(p api.Prompt) bool { return p.SandboxID != id || !slices.Contains(targets, p.Address()) })
}

// answerGroup returns the code of each result, or "ok". rules are by host.
func (r *rig) answerGroup(allow bool, scope api.Scope, prompts []api.Prompt, rules map[string]string) string {
	r.Helper()
	group := api.GroupAnswer{Allow: &allow, Scope: scope}
	for _, p := range prompts {
		group.Prompts = append(group.Prompts, api.ShownPrompt{ID: p.ID, Version: p.Version, Rule: rules[p.Host]})
	}
	body, err := json.Marshal(group)
	r.ok(err)
	var reply api.GroupResult
	r.decode(r.call(http.StatusOK, "POST /v1/answers", string(body)), &reply)
	var codes []string
	for i, result := range reply.Results {
		if result.ID != prompts[i].ID {
			r.Errorf("result %d is for %s", i, result.ID)
		}
		if result.Error == "" {
			result.Code = "ok"
		}
		codes = append(codes, result.Code)
	}
	return strings.Join(codes, " ")
}

func (r *rig) wantGrants(want ...string) {
	r.Helper()
	var got []string
	for _, g := range r.Inbox.Grants() {
		got = append(got, fmt.Sprint(g.Allow, " ", g.Rule, " ", g.Scope))
	}
	if !slices.Equal(got, want) {
		r.Errorf("the grants are %q, want %q", got, want)
	}
}

func (r *rig) wantCodes(got, want string) {
	r.Helper()
	if got != want {
		r.Errorf("the results are %q, want %q", got, want)
	}
}

// wantStale checks that both routes refuse p's version.
func (r *rig) wantStale(a *approver, p api.Prompt) {
	r.Helper()
	fields := `"allow":true,"scope":"temporary","version":"` + p.Version + `"`
	var problem api.Error
	r.decode(r.call(http.StatusConflict, "POST /v1/prompts/"+p.ID+"/answer", "{"+fields+"}"), &problem)
	a.say(`{"type":"answer","id":"` + p.ID + `",` + fields + "}")
	r.wantCodes(fmt.Sprint(problem.Code, " ", a.seen[len(a.seen)-1]["code"]), "prompt_changed prompt_changed")
}

func TestTemporaryLastsAsLongAsWasShown(t *testing.T) {
	r := newRig(t)
	wanted := r.Spec()
	box := r.Create("a", wanted)
	shown := r.ask("a", box, unlisted)[0]
	if again := r.ask("a", box, unlisted)[0]; again.Version != shown.Version {
		t.Error("another attempt changed the version")
	}
	a := r.attend()
	wanted.Config.Network.TemporaryGrantTTL = time.Hour
	_, err := r.Get("a").Reload(config.Policy{Network: wanted.Config.Network}, "", "the tester")
	r.ok(err)
	now := a.await(api.EventPrompt)
	for now["version"] == shown.Version {
		now = a.await(api.EventPrompt)
	}
	r.wantStale(a, shown)
	r.wantGrants()
	r.call(http.StatusNoContent, "POST /v1/prompts/"+shown.ID+"/answer", fmt.Sprintf(`{"allow":true,"scope":"temporary","version":%q}`, now["version"]))
	g, closed := r.Inbox.Grants()[0], a.await(api.EventPromptClosed)
	if g.Expires.Sub(g.Created) != time.Hour || now["temporary_seconds"] != 3600.0 || closed["temporary_seconds"] != 3600.0 {
		t.Errorf("%v was shown, %+v granted, and %v told", now, g, closed)
	}
}

func TestWarningsFollowThePolicy(t *testing.T) {
	r := newRig(t)
	wanted := r.Spec("denied-name.test")
	wanted.Config.Network.Deny = wanted.Config.Network.Allow
	prompts := r.ask("a", r.Create("a", wanted), "api.example.test:443", "api-example.test:443", "denied-nane.test:443")
	if i := slices.IndexFunc(prompts, func(p api.Prompt) bool { return len(p.Advice.Warnings) > 0 }); i >= 0 {
		t.Fatalf("nothing is allowed, and yet %+v", prompts[i])
	}
	a := r.attend()
	r.call(http.StatusNoContent, "POST /v1/prompts/"+prompts[0].ID+"/answer", `{"allow":true}`)
	if p := a.await(api.EventPrompt); p["id"] != prompts[1].ID || !strings.Contains(fmt.Sprint(p["advice"]), "api.example.test:443, which is allowed") {
		t.Errorf("the look-alike came as %v", p)
	}
	r.wantStale(a, prompts[1])
	r.wantGrants("true api.example.test:443 sandbox")

	r.ok(r.Inbox.RemoveGrant(r.Inbox.Grants()[0].ID, "the tester"))
	if p := a.await(api.EventPrompt); p["version"] != prompts[1].Version {
		t.Errorf("with nothing allowed it came as %v", p)
	}
}

func TestAWildcardInAGroupGivesOneGrant(t *testing.T) {
	r := newRig(t)
	prompts := r.ask("a", r.Create("a", r.Spec()), "one.wide.test:443", "two.wide.test:443", "three.wide.test:80", "wide.test:443")
	rules := map[string]string{"two.wide.test": "*.wide.test", "three.wide.test": "*.wide.test"}
	r.wantCodes(r.answerGroup(true, api.ScopeAlways, prompts, rules), "ok ok ok ok")
	r.wantGrants("true *.wide.test always", "true wide.test:443 always")
	r.wantCodes(r.answerGroup(true, api.ScopeAlways, prompts[:1], nil), "prompt_answered")
}

func TestAGroupAllowsOnlyWhatItNamesAndNothingWithAWarning(t *testing.T) {
	r := newRig(t)
	const encoded = "4a6f686e20446f653a70617373.wide.test:443"
	prompts := r.ask("a", r.Create("a", r.Spec()), "one.wide.test:443", encoded, "two.wide.test:443", "stale.wide.test:443", "unseen.wide.test:443")
	r.wantCodes(r.answerGroup(true, api.ScopeSandbox, prompts[:1], map[string]string{"one.wide.test": "*.wide.test"}), "prompt_warned")
	r.wantGrants()

	prompts[3].Version = "old"
	named := append(slices.Clone(prompts[:4]), api.Prompt{ID: "gone", Version: "any"})
	r.wantCodes(r.answerGroup(true, api.ScopeOnce, named, nil), "ok prompt_warned ok prompt_changed prompt_not_found")
	r.wantGrants()
	r.wantCodes(r.answerGroup(false, api.ScopeSandbox, prompts[1:2], nil), "ok")
	if left := r.Inbox.Prompts(); len(left) != 2 {
		t.Errorf("the prompts are %+v", left)
	}
	for _, body := range []string{
		`{"allow":true,"prompts":[]}`, `{"prompts":[{"id":"x","version":"v"}]}`, `{"allow":true,"prompts":[{"id":"` + prompts[4].ID + `"}]}`,
		`{"allow":true,"prompts":[` + strings.Repeat(`{"id":"x","version":"v"},`, approval.MaxPrompts) + `{"id":"x","version":"v"}]}`,
	} {
		r.call(http.StatusBadRequest, "POST /v1/answers", body)
	}
}

func TestAlwaysInAGroupSparesAnotherSandboxsWarnedPrompt(t *testing.T) {
	r := newRig(t)
	plain := r.ask("a", r.Create("a", r.Spec()), "exanple.test:443")
	r.ask("b", r.Create("b", r.Spec("example.test")), "exanple.test:443")
	r.wantCodes(r.answerGroup(true, api.ScopeAlways, plain, nil), "prompt_warned")
	r.wantCodes(r.answerGroup(true, api.ScopeSandbox, plain, nil), "ok")
}

func TestAGrantAnswersNoPromptThatItDoesNotAllow(t *testing.T) {
	r := newRig(t)
	prompts := r.ask("a", r.Create("a", r.Spec()), "one.wide.test:443", "two.wide.test:22")
	r.call(http.StatusNoContent, "POST /v1/prompts/"+prompts[0].ID+"/answer", `{"allow":true,"rule":"*.wide.test"}`)
	r.call(http.StatusNoContent, "POST /v1/prompts/"+prompts[1].ID+"/answer", `{"allow":false}`)
	r.wantGrants("true *.wide.test sandbox", "false two.wide.test:22 sandbox")
}
