package api

import (
	"cmp"
	"strings"
	"time"
)

// Mode says how much of the network a sandbox may reach.
type Mode string

// The modes, from tightest to loosest.
const (
	ModeIsolated  Mode = "isolated"  // nothing
	ModeAllowlist Mode = "allowlist" // what a rule or a grant allows
	ModeOpen      Mode = "open"      // whatever is not denied
)

// Policy says what a sandbox may reach. A rule is NAME or *.NAME, with an optional :PORT.
type Policy struct {
	Mode           Mode          `json:"mode"`
	Allow          []string      `json:"allow_domains,omitempty"`   // rules; no port means 80 and 443
	Deny           []string      `json:"deny_domains,omitempty"`    // rules; no port means every port
	AllowPrivate   []string      `json:"allow_private,omitempty"`   // private ranges that an allowed name may resolve to
	AllowAddresses []string      `json:"allow_addresses,omitempty"` // what may be reached without a name
	HostPorts      []uint16      `json:"host_ports,omitempty"`      // of the launcher's machine
	Requests       []RequestRule `json:"requests,omitempty"`
	Git            []GitRule     `json:"git,omitempty"`
	// HostedTools is "ask" or "deny" if requests that would have a model's provider fetch are judged.
	HostedTools string `json:"hosted_tools,omitempty"`
	// Prompt means that an unlisted name raises a prompt instead of being refused.
	Prompt bool `json:"prompt"`
	// Quiet rules cover names that never raise a prompt.
	Quiet []string `json:"quiet,omitempty"`
	// Learn means that every other unlisted name is allowed.
	Learn   bool     `json:"learn,omitempty"`
	Grants  []Grant  `json:"grants"`
	Secrets []Secret `json:"secrets,omitempty"`

	UploadLimits []UploadLimit `json:"upload_limits,omitempty"`
}

// RequestRule allows some HTTP requests to a host. A host that has such rules gets no others.
type RequestRule struct {
	Host    string   `json:"host"`              // a rule; no port means every port
	Methods []string `json:"methods,omitempty"` // none means all
	Paths   []string `json:"paths,omitempty"`   // patterns; none means all
}

// String returns the methods, the host and the paths, as in "GET,HEAD example.org *".
func (r RequestRule) String() string {
	return cmp.Or(strings.Join(r.Methods, ","), "*") + " " + r.Host + " " + cmp.Or(strings.Join(r.Paths, ","), "*")
}

// GitRule lets a sandbox fetch some repositories, and says what it may push to them.
type GitRule struct {
	Repo string   `json:"repo"`           // HOST/PATH, which may be a pattern
	Push []string `json:"push,omitempty"` // "deny", "ask" and patterns for branches; none means "deny"
}

// String returns the entry as in "example.org/acme/app push ask".
func (r GitRule) String() string {
	return r.Repo + " push " + cmp.Or(strings.Join(r.Push, ","), "deny")
}

// Secret describes a credential that the proxy adds to requests. It never has the value.
type Secret struct {
	Env       string   `json:"env"`                 // the variable that holds its placeholder
	Hosts     []string `json:"hosts"`               // rules for where the value may go
	Exclusive bool     `json:"exclusive,omitempty"` // other credentials are refused at those hosts
	// QueryParams and BodyFields name the places beside headers that get the value.
	QueryParams []string `json:"query_params,omitempty"`
	BodyFields  []string `json:"body_fields,omitempty"`
	// ExclusiveExcept names the headers, parameters and fields that Exclusive lets pass.
	ExclusiveExcept []string `json:"exclusive_except,omitempty"`
}

// Grant is a standing answer: an approval, or a remembered denial.
type Grant struct {
	ID   string `json:"id"`
	Rule string `json:"rule"`
	// Method and Path, if set, narrow the answer to that one request.
	Method    string    `json:"method,omitempty"`
	Path      string    `json:"path,omitempty"`
	Allow     bool      `json:"allow"`
	Scope     Scope     `json:"scope"`
	SandboxID string    `json:"sandbox_id,omitempty"` // unless the scope is ScopeAlways
	Source    string    `json:"source,omitempty"`     // with ScopeAlways, what it applies to: a config file, "project FOLDER" or "client NAME"
	Created   time.Time `json:"created"`
	Expires   time.Time `json:"expires,omitzero"`
	By        string    `json:"by"` // who answered, and through what; shown only to the admin
}

// GrantList is the reply to GET /v1/grants.
type GrantList struct {
	Grants []Grant `json:"grants"`
}

// AllowRequest is the body of POST /v1/sandboxes/{id}/allow.
type AllowRequest struct {
	Rule  string `json:"rule"`
	Scope Scope  `json:"scope,omitempty"` // any but ScopeOnce
	// TemporarySeconds is how long ScopeTemporary was said to last. If that has changed, the request is refused.
	TemporarySeconds int `json:"temporary_seconds,omitempty"`
}

// RevokeRequest is the body of POST /v1/sandboxes/{id}/revoke.
type RevokeRequest struct {
	// Rule is taken from the settings and the grants alike. Without a port it takes all of its name's.
	Rule string `json:"rule"`
	// Exact narrows that to the one rule of the settings that equals Rule, and GrantID to that one grant for Rule.
	Exact   bool   `json:"exact,omitempty"`
	GrantID string `json:"grant_id,omitempty"`
}

// ModeRequest is the body of PUT /v1/sandboxes/{id}/mode.
type ModeRequest struct {
	Mode Mode `json:"mode"`
}

// PolicyResult is the reply to a change of policy, once that is stored and in force.
type PolicyResult struct {
	Notes []string `json:"notes,omitempty"` // sentences for a person
}
