package inbox

import (
	"log/slog"

	"sallyport/api"
	"sallyport/internal/approval"
	"sallyport/internal/errkind"
)

// takeReviewLocked answers a review. Whatever its scope and rule, the answer covers only what was
// shown, so an approver that knows no reviews can answer one and grants nothing by it.
func (in *Inbox) takeReviewLocked(p Prompt, a Answer, inGroup bool) (taken, error) {
	if inGroup && a.Allow {
		return taken{}, errkind.Conflict.Codef(api.CodePromptWarned, "this would allow %s for %s; answer that prompt by itself", p.Summary(), p.SandboxID)
	}
	if _, err := a.checkVersion(p); err != nil {
		return taken{}, err
	}
	return in.answerOnceLocked(p, approval.Grant{Allow: a.Allow, Scope: approval.Once, By: a.By}, func() error { return tellReview(p, a) })
}

// tellReview puts the answer to a review in force. No lock of the inbox's is held.
func tellReview(p Prompt, a Answer) error {
	if p.Details.Upload == nil || !a.Allow {
		return p.Sandbox.AnswerReview(p.Review, a.Allow, a.Reason)
	}
	if err := p.Sandbox.RaiseUploadLimit(*p.Details.Upload); err != nil {
		return err
	}
	// The higher limit closes the prompt. It is stored, so the answer stands and must be logged.
	if err := p.Sandbox.Enforce(); err != nil {
		slog.Warn("a higher upload limit is not in force yet", "sandbox", p.SandboxID, "error", err)
	}
	return nil
}
