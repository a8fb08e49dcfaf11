package inbox

import (
	"cmp"
	"fmt"
	"strings"

	"sallyport/api"
	"sallyport/internal/approval"
	"sallyport/internal/text"
)

// facts are a prompt's details and context in words. Every approver shows these same lines.
type facts struct {
	lines []api.Fact
	role  api.FactRole // of those that are added next
}

func (f *facts) add(label, format string, args ...any) {
	if s := fmt.Sprintf(format, args...); s != "" {
		f.lines = append(f.lines, api.Fact{Label: label, Text: text.Plain(s), Role: f.role})
	}
}

func factsOf(p api.Prompt) []api.Fact {
	f := facts{role: api.FactEssential}
	switch {
	case p.Upload != nil:
		f.addUpload(p.Host, p.Upload)
	case p.Push != nil:
		f.addPush(p.Push)
	case p.Hosted != nil:
		f.addHosted(p.Hosted)
	}
	f.addContext(p.Context)
	return f.lines
}

// addContext says in each label whose word the text is, since the text could deny it.
func (f *facts) addContext(c api.PromptContext) {
	f.role = api.FactContext
	f.add("Request", "%s", c.Request)
	f.add("Program (sandbox says)", "%s", c.Program)
	f.add("Parent (sandbox says)", "%s", c.Parent)
	if c.Reason != "" {
		f.add("Reason (agent says)", "%q", c.Reason)
	}
	f.add("Project", "%s", c.Project)
	f.add("Command", "%s", c.Command)
}

func (f *facts) addUpload(host string, u *api.UploadReview) {
	f.add("Sent", "%s of the %s that may go to %s", approval.Size(u.Sent), approval.Size(u.Limit), cmp.Or(u.Rule, "all hosts together"))
	f.add("To this host", "%s to %s, lately %s a second", approval.Size(u.HostSent), host, approval.Size(u.Rate))
	if u.TopHost != "" {
		f.add("Most went to", "%s: %s", u.TopHost, approval.Size(u.TopSent))
	}
	f.add("A yes adds", "%s", approval.Size(u.More))
}

func (f *facts) addPush(p *api.PushReview) {
	f.add("Repository", "%s", p.Repo)
	for _, ref := range p.Refs {
		f.add(refLabel(ref), "%s  %s", ref.Name, strings.Trim(shortID(ref.Old)+".."+shortID(ref.New), "."))
	}
	for _, option := range p.Options {
		f.add("Push option", "%q", option)
	}
	f.add("Size", "%s", approval.Size(p.Size))
	for _, note := range p.Notes {
		f.add("Note", "%s", note)
	}
	f.role = api.FactFurther
	for _, c := range p.Commits {
		f.add("Commit", "%s %q by %q", shortID(c.ID), c.Subject, c.Author)
	}
	if p.MoreCommits > 0 {
		f.add("Commit", "and %d more", p.MoreCommits)
	}
}

// refLabel says what a push does to a ref. It is apart from the name, which the sandbox chooses.
func refLabel(ref api.PushRef) string {
	verb, noun := "Updates", "ref"
	switch {
	case ref.Delete:
		verb = "Deletes"
	case ref.Old == "":
		verb = "Creates"
	case ref.Forced:
		verb = "Rewrites"
	}
	if ref.Tag {
		noun = "tag"
	} else if strings.HasPrefix(ref.Name, "refs/heads/") {
		noun = "branch"
	}
	return verb + " " + noun
}

func shortID(id string) string { return id[:min(len(id), 12)] }

func (f *facts) addHosted(h *api.HostedReview) {
	for _, use := range h.Uses {
		f.add("Provider uses", "%s", use.What)
		f.add("At", "%s", use.URL)
		if disguisesHost(use.URL) {
			f.add("Warning", `That address has @ or \ before its path, so its host may not be the one that it starts with.`)
		}
	}
	f.add("Note", "What the provider fetches or runs for this request does not pass the allowlist. With a tool, the model may choose any address, listed or not.")
}

// disguisesHost does not parse url, since parsers differ on just these.
func disguisesHost(url string) bool {
	_, rest, _ := strings.Cut(url, ":")
	authority, _, _ := strings.Cut(strings.TrimLeft(rest, "/"), "/")
	return strings.ContainsAny(authority, `@\`)
}
