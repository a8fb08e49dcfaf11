package record

import (
	"slices"

	"sallyport/api"
)

var reviewKinds = []api.PromptKind{api.PromptUpload, api.PromptPush, api.PromptHosted}

// ReviewReasons returns the reasons of a flow whose review ended in a no, and in no answer.
func ReviewReasons(kind api.PromptKind) (denied, unanswered string) {
	return string(kind) + "_denied", string(kind) + "_unanswered"
}

// OfReview reports whether r is a review's prompt or answer. Its Protocol is then the
// review's kind, and its Rule says what was asked.
func OfReview(r Record) bool {
	return (r.Kind == Prompt || r.Kind == Answer) && slices.Contains(reviewKinds, api.PromptKind(r.Protocol))
}
