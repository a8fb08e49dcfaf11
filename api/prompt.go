package api

import (
	"net"
	"strconv"
	"time"
)

// Subject is what a prompt, its answer or a refusal is about: a host and a port, or,
// if Method is set, one HTTP request to them.
type Subject struct {
	Host   string `json:"host"`
	Port   uint16 `json:"port"`
	Method string `json:"method,omitempty"`
	Path   string `json:"path,omitempty"` // escaped to ASCII, and without the query
}

// Address returns HOST:PORT.
func (s Subject) Address() string { return net.JoinHostPort(s.Host, strconv.Itoa(int(s.Port))) }

// String returns "example.org:443", or for a request "GET example.org:443/path".
func (s Subject) String() string {
	if s.Method == "" {
		return s.Address()
	}
	return s.Method + " " + s.Address() + s.Path
}

// Prompt asks the admin whether a sandbox may reach something that no rule covers.
type Prompt struct {
	ID string `json:"id"`
	Subject
	Protocol string    `json:"protocol"`
	Waiting  int       `json:"waiting"`  // connections that are being held for the answer
	Attempts int       `json:"attempts"` // connections that have asked so far
	Created  time.Time `json:"created"`
	// Deadline is when the first of the held connections will be refused.
	Deadline time.Time `json:"deadline,omitzero"`
	// ProgramLeft means that none is held because the program gave up waiting. An answer
	// then counts for its next try.
	ProgramLeft      bool   `json:"program_left,omitempty"`
	SandboxID        string `json:"sandbox_id"`
	TemporarySeconds int    `json:"temporary_seconds"` // how long ScopeTemporary lasts
	Advice           Advice `json:"advice"`
	Instance         string `json:"instance"` // the sandbox's
	// Source is what ScopeAlways applies to, as in a Grant.
	Source string `json:"source,omitempty"`
	// Version changes with anything that bears on the answer, but not with the counters or
	// the deadline. Like ID, it outlasts a restart of the daemon.
	Version string `json:"version"`

	// Kind is set for a review. Any answer to one has ScopeOnce, and covers only what was shown.
	Kind PromptKind `json:"kind,omitempty"`
	Review
	// Summary says what a review is about, in words that can follow "allow".
	Summary string `json:"summary,omitempty"`
	// Context may be completed a moment after the prompt appears, with no new Version.
	Context PromptContext `json:"context,omitzero"`
	// Facts are the review's details and the context in words, to be shown in their order.
	Facts []Fact `json:"facts,omitempty"`
}

// PromptContext helps a person tell what a prompt is for. Every field may be empty.
type PromptContext struct {
	Project string `json:"project,omitempty"` // its folder
	Command string `json:"command,omitempty"` // the sandbox's
	// Request is the method and path of the readable request that asks about the host.
	Request string `json:"request,omitempty"`
	// Program and Parent are the command lines of what connected, as the sandbox reports
	// them. A hostile sandbox reports what it likes, so decide nothing by them.
	Program string `json:"program,omitempty"`
	Parent  string `json:"parent,omitempty"`
	// Reason is what an agent said its command was for.
	Reason string `json:"reason,omitempty"`
}

// Fact is one line of what a person should know. Its text has no control or format characters.
type Fact struct {
	Label string   `json:"label"`
	Text  string   `json:"text"`
	Role  FactRole `json:"role"`
}

// FactRole says how much a fact matters.
type FactRole string

// The roles of a fact.
const (
	FactEssential FactRole = "essential" // a yes covers it, so it is shown before one is taken
	FactFurther   FactRole = "further"   // more about a review
	FactContext   FactRole = "context"
)

// PromptList is the reply to GET /v1/prompts.
type PromptList struct {
	Prompts []Prompt `json:"prompts"`
	// Unreported has the ids of the sandboxes that are reconnecting, and may have more prompts.
	Unreported []string `json:"unreported,omitempty"`
}

// Advice helps a person judge a prompt. A host with no warning may still be hostile.
type Advice struct {
	// Domain is the registrable domain, by which prompts are grouped.
	Domain string `json:"domain"`
	// Unicode is set for an international name that is safe to show.
	Unicode string `json:"unicode,omitempty"`
	// Wildcard is a rule that covers the destination and no public suffix.
	Wildcard string    `json:"wildcard,omitempty"`
	Warnings []Warning `json:"warnings"`
}

// Warning is one reason to be wary of a destination. Its message is ASCII.
type Warning struct {
	Kind    WarningKind `json:"kind"`
	Message string      `json:"message"`
}

// WarningKind says what a warning is about.
type WarningKind string

// The kinds of warning, in the order in which they are given.
const (
	WarningLookalike WarningKind = "lookalike" // the name resembles an allowed one
	WarningRandom    WarningKind = "random"    // the name may itself carry data
	WarningPort      WarningKind = "port"      // the port is neither 80 nor 443
	WarningUploads   WarningKind = "uploads"   // anyone can receive data there, or the prompt is a review
)

// Scope says how long an answer or a grant lasts. The default is ScopeSandbox.
type Scope string

// The scopes, from shortest to longest.
const (
	ScopeOnce      Scope = "once"      // the connections being held or, if there are none, the next one
	ScopeTemporary Scope = "temporary" // the time set by temporary_grant_ttl
	ScopeSandbox   Scope = "sandbox"   // the life of this sandbox
	ScopeAlways    Scope = "always"    // every sandbox that is made from the same config file
)

// Answer is the body of POST /v1/prompts/{id}/answer. The first answer to a prompt wins.
type Answer struct {
	Allow *bool `json:"allow"` // required
	Scope Scope `json:"scope,omitempty"`
	// Rule, such as "*.example.org", widens the answer. It must cover the prompt's host and port.
	Rule string `json:"rule,omitempty"`
	// Version, if set, is that of the prompt as it was shown. If the prompt has changed
	// since, the answer is refused with CodePromptChanged.
	Version string `json:"version,omitempty"`
	// Reason, with a no to a review, is told to the program. It has at most 300 bytes.
	Reason string `json:"reason,omitempty"`
}

// The codes of errors about answers.
const (
	CodePromptNotFound = "prompt_not_found"
	CodePromptAnswered = "prompt_answered" // someone else was first
	CodePromptChanged  = "prompt_changed"  // it no longer has the version that was shown
	CodePromptWarned   = "prompt_warned"   // a group's answer would allow a prompt that has a warning
)

// GroupAnswer is the body of POST /v1/answers: one answer to several prompts. It never
// allows a review, or a prompt that has a warning.
type GroupAnswer struct {
	Allow   *bool         `json:"allow"` // required
	Scope   Scope         `json:"scope,omitempty"`
	Prompts []ShownPrompt `json:"prompts"`
}

// ShownPrompt names a prompt as a person saw it.
type ShownPrompt struct {
	ID      string `json:"id"`
	Version string `json:"version"` // required
	// Rule is as in an Answer. The group's other prompts that it covers get no grant of their own.
	Rule string `json:"rule,omitempty"`
}

// GroupResult is the reply to a GroupAnswer. It has a result for each prompt, in their order.
type GroupResult struct {
	Results []AnswerResult `json:"results"`
}

// Outcome says how a prompt ended.
type Outcome string

// The outcomes of a prompt.
const (
	OutcomeAllowed   Outcome = "allowed"
	OutcomeDenied    Outcome = "denied"
	OutcomeWithdrawn Outcome = "withdrawn" // nobody answered it
)

// ClosedPrompt says what became of a prompt.
type ClosedPrompt struct {
	ID        string `json:"id"`
	SandboxID string `json:"sandbox_id"`
	Subject
	Outcome Outcome `json:"outcome"`
	By      string  `json:"by,omitempty"` // who answered, and through what
	// Rule is what was allowed or denied: the prompt's host and port, or something wider.
	Rule             string    `json:"rule,omitempty"`
	Scope            Scope     `json:"scope,omitempty"`
	TemporarySeconds int       `json:"temporary_seconds,omitempty"` // set for ScopeTemporary
	Time             time.Time `json:"time,omitzero"`               // of the answer, if there was one
	// Kind and Summary are as in the Prompt. A review has no Rule.
	Kind    PromptKind `json:"kind,omitempty"`
	Summary string     `json:"summary,omitempty"`
}

// AnswerList is the reply to GET /v1/answers: the prompts that were answered last, newest first.
type AnswerList struct {
	Answers []ClosedPrompt `json:"answers"`
}
