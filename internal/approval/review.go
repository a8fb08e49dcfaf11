package approval

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/docker/go-units"

	"sallyport/api"
	"sallyport/internal/text"
)

const (
	// maxReviews is how many reviews of one kind a sandbox may have open.
	maxReviews = 8
	// maxDetails bounds the JSON of a review's details, so that all prompts fit in one report.
	maxDetails = 256 << 10
	// MaxReason bounds, in bytes, what a person may give as the reason for a no.
	MaxReason = 300

	maxSummary = 200
)

// Review names a question that no rule about hosts settles: whether one particular thing may
// go to a host that is allowed. Its answer is never a grant.
type Review struct {
	Kind api.PromptKind `json:"kind"`
	// Key stands for all that a yes covers. Flows with the same kind and key share a prompt.
	Key string `json:"key"`
}

// Question is what a flow puts to a person.
type Question struct {
	Subject  Subject
	Protocol string
	Origin   Origin

	// The rest is set for a review.
	Review  Review
	Details api.Review
	// AnyHost lets flows to different hosts share the prompt.
	AnyHost bool
	// Stands reports whether the policy still leaves the question to a person. It must not
	// block, or call a flow or the board. It is kept for as long as the prompt.
	Stands func() bool
}

// Origin tells where a question came from. It informs a person, and decides nothing.
type Origin struct {
	Port    uint16 `json:"port,omitempty"`    // of the sandbox's socket
	Request string `json:"request,omitempty"` // the method and path, if the question is about their host
}

// Claims are what the sandbox, and whoever runs commands in it, say of a prompt. They decide nothing.
type Claims struct {
	LookedUp        bool // the sandbox has been asked for Program and Parent
	Program, Parent string
	Reason          string
}

// SaysAs reports whether c and other show the same.
func (c Claims) SaysAs(other Claims) bool {
	c.LookedUp = other.LookedUp
	return c == other
}

// IsReview reports whether p is a review.
func (p Prompt) IsReview() bool { return p.Review != Review{} }

// CheckDetails returns an error unless details are those of a review of this kind, and small
// enough to be shown whole.
func CheckDetails(kind api.PromptKind, details api.Review) error {
	if (details.Upload != nil) != (kind == api.PromptUpload) || (details.Push != nil) != (kind == api.PromptPush) ||
		(details.Hosted != nil) != (kind == api.PromptHosted) || details == (api.Review{}) {
		return fmt.Errorf("the details are not those of a review of the kind %.20q", kind)
	}
	if encoded, _ := json.Marshal(details); len(encoded) > maxDetails { // they are strings and numbers
		return fmt.Errorf("its description takes more than %d KiB", maxDetails>>10)
	}
	return nil
}

// Summary says on one line what a review is about, in words that can follow "allow".
// It is empty for another prompt.
func (p Prompt) Summary() string {
	var s string
	switch d := p.Details; {
	case d.Upload != nil:
		s = fmt.Sprintf("%s more upload, past the limit of %s", Size(d.Upload.More), Size(d.Upload.Limit))
	case d.Push != nil:
		var refs []string
		for _, ref := range d.Push.Refs {
			refs = append(refs, ref.Name)
		}
		s = fmt.Sprintf("a push to %s: %s", d.Push.Repo, strings.Join(refs, ", "))
	case d.Hosted != nil:
		var uses []string
		for _, use := range d.Hosted.Uses {
			uses = append(uses, use.What)
		}
		s = "a request for the provider to act: " + strings.Join(uses, ", ")
	}
	return text.Clip(text.Plain(s), maxSummary)
}

// Size writes a number of bytes in the units of a size in the configuration.
func Size(n int64) string { return units.BytesSize(float64(n)) }
