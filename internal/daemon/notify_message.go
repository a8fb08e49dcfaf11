package daemon

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strings"

	"sallyport/api"
	"sallyport/internal/text"
)

const (
	notifyLines = 5
	// notifyLength bounds what is said of prompts, in bytes. Discord takes 2,000 characters in all.
	notifyLength = 1600
	notifyTitle  = "Sallyport: approval needed"
)

var (
	// Of a method and a path, which a sandbox chooses freely, nothing is left that makes a link or a mention.
	oddInRequest = regexp.MustCompile(`[^A-Za-z0-9/._%=+,-]`)
	// A fact keeps its spaces, quotes and colons too.
	oddInFact = regexp.MustCompile(`[^A-Za-z0-9/._%=+, "'():-]`)
	defang    = strings.NewReplacer("://", "[:]//", "www.", "www[.]")
	// A URL's login and its query may be credentials, which the receiver has no need of.
	urlLogin = regexp.MustCompile(`://[^/]*@`)
	urlQuery = regexp.MustCompile(`(/[^\s?#]*[?#])\S+`)
	// Nothing else has these today. They would end Discord's code block, or be Slack's markup.
	markup = regexp.MustCompile("[`<>&]")
)

func percentEncode(odd *regexp.Regexp, s string) string {
	return odd.ReplaceAllStringFunc(s, func(c string) string { return fmt.Sprintf("%%%X", c) })
}

// inert returns a fact's text, cut short, with nothing that makes a mention or a URL.
func inert(s string) string {
	s = urlQuery.ReplaceAllString(urlLogin.ReplaceAllString(s, "://...@"), "${1}...")
	return text.Clip(defang.Replace(percentEncode(oddInFact, s)), 100)
}

// describe names a prompt on one line, and its warnings below.
func describe(p api.Prompt) string {
	if p.Kind != "" {
		return percentEncode(markup, fmt.Sprintf("%s wants %s, at %s\n", p.SandboxID, inert(p.Summary), p.Address()))
	}
	lines := p.SandboxID + " wants to reach " + p.Address()
	if p.Method != "" {
		lines += " with " + text.Clip(percentEncode(oddInRequest, p.Method), 20) + " " + text.Clip(percentEncode(oddInRequest, p.Path), 100)
	}
	for _, w := range p.Advice.Warnings {
		lines += "\n  Warning: " + text.Clip(w.Message, 200)
	}
	return percentEncode(markup, lines) + "\n"
}

// summary describes the first prompts, and counts the rest. Their facts share the room that is
// left, so they never push a prompt or a warning out.
func summary(prompts []api.Prompt) string {
	var heads []string
	var all, more string
	room := notifyLength
	for i, p := range prompts {
		next := describe(p)
		if i == notifyLines || len(next) > room {
			more = fmt.Sprintf("and %d more\n", len(prompts)-i)
			break
		}
		heads, room = append(heads, next), room-len(next)
	}
	for i, head := range heads {
		facts := factLines(prompts[i].Facts, room/(len(heads)-i))
		all, room = all+head+facts, room-len(facts)
	}
	return all + more
}

// factLines returns the first of facts that fit in room, and marks where there are more.
func factLines(facts []api.Fact, room int) (lines string) {
	const cut, furtherShown = "  ...\n", 3
	further := 0
	for _, f := range facts {
		line := "  " + f.Label + ": " + inert(f.Text) + "\n"
		if f.Role == api.FactFurther {
			further++
			if further > furtherShown {
				lines = strings.TrimSuffix(lines, cut) + cut
				continue
			}
		}
		if len(lines)+len(line)+len(cut) > room {
			return strings.TrimSuffix(lines, cut) + cut
		}
		lines += line
	}
	return lines
}

// A format makes a post from a summary. It carries the page's address, and no way to sign in to it.
type format func(summary, page string) (http.Header, []byte)

// The paths tell the services apart even behind a relay.
var (
	slackPath   = regexp.MustCompile(`^/services/T[A-Z0-9]+/B[A-Z0-9]+/[^/]+$`)
	discordPath = regexp.MustCompile(`^/api(/v\d+)?/webhooks/\d+/[^/]+/?$`)
)

func formatFor(to *url.URL) format {
	switch {
	case strings.EqualFold(to.Hostname(), "hooks.slack.com"), slackPath.MatchString(to.Path):
		return forSlack
	case discordPath.MatchString(to.Path):
		return forDiscord
	}
	return asPlainText
}

// asPlainText has two headers that ntfy shows, and other receivers ignore.
func asPlainText(summary, page string) (http.Header, []byte) {
	header := http.Header{"Content-Type": {"text/plain; charset=utf-8"}, "Title": {notifyTitle}, "Click": {page}}
	return header, []byte(summary + "Answer at " + page + "\n")
}

type object = map[string]any

// forSlack keeps the summary in a plain-text block. Elsewhere Slack makes a link of a host's
// name, and may fetch it for a preview, which would carry the name out of the sandbox.
func forSlack(summary, page string) (http.Header, []byte) {
	return asJSON(object{
		"text": notifyTitle, "unfurl_links": false, "unfurl_media": false,
		"blocks": []object{
			{"type": "section", "text": object{"type": "plain_text", "text": summary, "emoji": false}},
			{"type": "section", "text": object{"type": "mrkdwn", "text": "Answer at <" + page + ">"}},
		},
	})
}

func forDiscord(summary, page string) (http.Header, []byte) {
	const suppressEmbeds = 1 << 2
	return asJSON(object{
		"content": "```\n" + summary + "```\nAnswer at " + page, "allowed_mentions": object{"parse": []string{}}, "flags": suppressEmbeds,
	})
}

func asJSON(post object) (http.Header, []byte) {
	body, _ := json.Marshal(post) // it has only strings, numbers and booleans
	return http.Header{"Content-Type": {"application/json"}}, body
}
