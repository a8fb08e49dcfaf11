package client

import (
	"context"
	"net/http"

	"sallyport/api"
)

// PromptList is Prompts, with the sandboxes that have yet to report theirs.
func (c *Client) PromptList(ctx context.Context) (api.PromptList, error) {
	return call[api.PromptList](ctx, c, http.MethodGet, "/v1/prompts", nil)
}

// AnswerGroup answers several prompts, and returns a result for each. Some may have been
// refused even if the error is nil.
func (c *Client) AnswerGroup(ctx context.Context, answer api.GroupAnswer) ([]api.AnswerResult, error) {
	reply, err := call[api.GroupResult](ctx, c, http.MethodPost, "/v1/answers", answer)
	return reply.Results, err
}

// Answers returns the prompts that were answered last, newest first.
func (c *Client) Answers(ctx context.Context) ([]api.ClosedPrompt, error) {
	list, err := call[api.AnswerList](ctx, c, http.MethodGet, "/v1/answers", nil)
	return list.Answers, err
}
