package api

// The most that one request may ask for.
const (
	MaxQueries = 1000
	MaxRules   = 1000
)

// Origin says where a rule came from.
type Origin struct {
	Kind OriginKind `json:"kind"`
	Name string     `json:"name,omitempty"`
}

// OriginKind says what an origin's Name is.
type OriginKind string

// The kinds of origin.
const (
	OriginFile    OriginKind = "file"    // the config file's path
	OriginRecipe  OriginKind = "recipe"  // the name of an agent's recipe
	OriginProject OriginKind = "project" // the path of a project's own file
	OriginFlag    OriginKind = "flag"    // such as "--allow"
	OriginPreset  OriginKind = "preset"  // its name
	OriginProfile OriginKind = "profile" // of the image, such as "aio"
	OriginGrant   OriginKind = "grant"   // its id
	OriginUnknown OriginKind = "unknown" // the sandbox was stored before origins were
)

// Rule is one entry of a sandbox's policy, from its settings or from a grant.
type Rule struct {
	Kind    RuleKind `json:"kind"`
	Rule    string   `json:"rule"`
	Origins []Origin `json:"origins"`
	Grant   *Grant   `json:"grant,omitempty"`
	// Revoked means that it was taken from this sandbox, and does nothing here.
	Revoked bool `json:"revoked,omitempty"`
	// Note says what keeps an entry that allows something from doing all of that.
	Note string `json:"note,omitempty"`
}

// RuleKind says what a rule does.
type RuleKind string

// The kinds of rule. A grant is RuleAllow or RuleDeny.
const (
	RuleAllow    RuleKind = "allow"     // allow_domains
	RuleDeny     RuleKind = "deny"      // deny_domains
	RuleRequest  RuleKind = "request"   // requests
	RuleGit      RuleKind = "git"       // git
	RuleSecret   RuleKind = "secret"    // NAME@HOST
	RulePrivate  RuleKind = "private"   // allow_private
	RuleAddress  RuleKind = "address"   // allow_addresses
	RuleHostPort RuleKind = "host_port" // host_ports
	RuleQuiet    RuleKind = "quiet"     // refused without a prompt, unless something allows it
)

// RuleList is one page of the reply to GET /v1/sandboxes/{id}/rules.
type RuleList struct {
	Rules   []Rule `json:"rules"`
	Matched int    `json:"matched"` // by the search
	Total   int    `json:"total"`
}

// Query asks what would become of a connection, a request or a DNS question.
type Query struct {
	SandboxID string `json:"sandbox_id"`
	Instance  string `json:"instance,omitempty"`
	Host      string `json:"host"`
	Port      uint16 `json:"port"` // 0 for a DNS question
	Method    string `json:"method,omitempty"`
	Path      string `json:"path,omitempty"`
	// Address is what the name resolves to. Without it, the sandbox's latest records are consulted.
	Address string `json:"address,omitempty"`
	// RecordID and Reason are those of a refused record, if the query is whether that would be refused again.
	RecordID int64  `json:"record_id,omitempty"`
	Reason   string `json:"reason,omitempty"`
}

// QueryList is the body of POST /v1/verdicts.
type QueryList struct {
	Queries []Query `json:"queries"`
}

// The verdicts that a query can get and a record cannot.
const (
	VerdictAsk     = "ask"     // only a person's answer can let it through
	VerdictUnknown = "unknown" // the sandbox is gone, or the refusal was not the policy's
)

// Verdict is the answer to a Query, by the sandbox's stored policy.
type Verdict struct {
	Verdict string   `json:"verdict"`
	Reason  string   `json:"reason"`         // as in a Record
	Rule    string   `json:"rule,omitempty"` // the rule or grant that decided, if one did
	Origins []Origin `json:"origins,omitempty"`
	Why     string   `json:"why"`
	Remedy  string   `json:"remedy,omitempty"`
	// Caveat says what may still be refused of a connection that is allowed.
	Caveat string `json:"caveat,omitempty"`
	// Unresolved means that the name is allowed, and that its address, which may yet be refused, is not known.
	Unresolved bool `json:"unresolved,omitempty"`
	// AllowRule, granted to the sandbox, would turn the verdict into VerdictAllow.
	AllowRule string `json:"allow_rule,omitempty"`
}

// VerdictList is the reply to POST /v1/verdicts, in the order of the queries.
type VerdictList struct {
	Verdicts []Verdict `json:"verdicts"`
}

// Change is the body of POST /v1/preview: a change of policy that is not made.
type Change struct {
	Action ChangeAction `json:"action"`
	// SandboxID is optional for ChangeRemoveGrant, where it names the sandbox that the person is looking at.
	SandboxID string `json:"sandbox_id,omitempty"`
	Instance  string `json:"instance,omitempty"`
	Rule      string `json:"rule,omitempty"`
	Scope     Scope  `json:"scope,omitempty"`
	Exact     bool   `json:"exact,omitempty"`
	GrantID   string `json:"grant_id,omitempty"`
}

// ChangeAction says what a Change does, and so which of its fields count.
type ChangeAction string

// The changes that can be previewed.
const (
	ChangeDeny        ChangeAction = "deny"         // Rule and Scope, as in an Answer
	ChangeRevoke      ChangeAction = "revoke"       // Rule, Exact and GrantID, as in a RevokeRequest
	ChangeRemoveGrant ChangeAction = "remove_grant" // GrantID
)

// Preview lists where a change does more, or less, than its own rule says.
type Preview struct {
	Effects []Effect `json:"effects"`
	More    int      `json:"more,omitempty"` // effects that were left out
}

// Effect is one consequence of a change.
type Effect struct {
	Kind      EffectKind `json:"kind"`
	SandboxID string     `json:"sandbox_id,omitempty"`
	Rule      string     `json:"rule,omitempty"` // the other rule or grant, if it is about one
	Message   string     `json:"message"`        // a sentence for a person
}

// EffectKind says what an effect is.
type EffectKind string

// The kinds of effect.
const (
	EffectShared       EffectKind = "shared"        // it holds for every sandbox of a config file or client
	EffectRemoved      EffectKind = "removed"       // another rule or grant goes too
	EffectRefused      EffectKind = "refused"       // something that is allowed no longer will be
	EffectAllowed      EffectKind = "allowed"       // something that is refused will be allowed
	EffectStillAllowed EffectKind = "still_allowed" // by something else
	EffectStillRefused EffectKind = "still_refused" // by another denial
)
