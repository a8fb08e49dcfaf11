package api

// PromptKind says what a prompt asks. A prompt about a host or a request has none.
type PromptKind string

// The kinds of review. A review asks about something that is on its way to an allowed host.
const (
	PromptUpload PromptKind = "upload" // an upload limit is reached
	PromptPush   PromptKind = "push"   // a git push
	PromptHosted PromptKind = "hosted" // a request that has a model's provider fetch or run something
)

// Review has the details of a review, in the field that its kind names. Its text comes
// from the sandbox.
type Review struct {
	Upload *UploadReview `json:"upload,omitempty"`
	Push   *PushReview   `json:"push,omitempty"`
	Hosted *HostedReview `json:"hosted,omitempty"`
}

// UploadReview describes an upload that has paused at a limit. Amounts are in bytes.
type UploadReview struct {
	// Rule names the hosts that have this limit of their own. It is empty for the sandbox's total.
	Rule     string `json:"rule,omitempty"`
	Limit    int64  `json:"limit"`     // with what earlier answers added
	Sent     int64  `json:"sent"`      // against that limit
	HostSent int64  `json:"host_sent"` // of that, to the prompt's host
	Rate     int64  `json:"rate"`      // each second, just before the pause
	More     int64  `json:"more"`      // what a yes adds
	// TopHost is set if another host has had more of it than the prompt's: the one that has had most.
	TopHost string `json:"top_host,omitempty"`
	TopSent int64  `json:"top_sent,omitempty"`
}

// PushReview describes a git push.
type PushReview struct {
	Repo    string       `json:"repo"` // HOST/PATH
	Refs    []PushRef    `json:"refs"`
	Size    int64        `json:"size"`              // of the pack, in bytes
	Commits []PushCommit `json:"commits,omitempty"` // the first of those in the pack
	// MoreCommits counts the pack's commits that are not listed.
	MoreCommits int      `json:"more_commits,omitempty"`
	Options     []string `json:"options,omitempty"` // as given to git push -o
	// Notes are the proxy's warnings, such as of what the pack does not show.
	Notes []string `json:"notes,omitempty"`
}

// PushRef is one ref that a push would change.
type PushRef struct {
	Name   string `json:"name"`          // such as refs/heads/main
	Old    string `json:"old,omitempty"` // empty for a new ref
	New    string `json:"new,omitempty"` // empty for a deletion
	Delete bool   `json:"delete,omitempty"`
	Tag    bool   `json:"tag,omitempty"`
	// Forced is set if the update is known to drop commits, or moves a tag. Where that cannot be told, a note says so.
	Forced bool `json:"forced,omitempty"`
}

// PushCommit is a commit as the pack has it. Anybody can name any author.
type PushCommit struct {
	ID      string `json:"id"`
	Subject string `json:"subject"`
	Author  string `json:"author"`
}

// HostedReview describes a request that would have a model's provider act for the sandbox.
type HostedReview struct {
	API  string      `json:"api"`  // "anthropic", "openai" or "google"
	Uses []HostedUse `json:"uses"` // all of them
}

// HostedUse is one part of such a request.
type HostedUse struct {
	What string `json:"what"`          // such as "the tool web_fetch_20250910" or "an image"
	URL  string `json:"url,omitempty"` // if the request names one
}
