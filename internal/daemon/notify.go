package daemon

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"golang.org/x/time/rate"

	"sallyport/internal/backend"
	"sallyport/internal/inbox"
)

const (
	// notifyGather lets the prompts of one page load share a message.
	notifyGather   = 300 * time.Millisecond
	notifyInterval = 30 * time.Second
	notifyBurst    = 3
	notifyTries    = 3
	notifyRetry    = 5 * time.Second
	notifyLines    = 5
	notifyTimeout  = 10 * time.Second
)

// notifier posts new prompts to notify_url, as plain text.
type notifier struct {
	url, page string
	client    *http.Client
	limit     *rate.Limiter
	pending   func() []inbox.Prompt
	told      map[string]bool // prompt ids
}

// startNotifier counts as an approver, so connections are held for as long as it runs.
func startNotifier(ctx context.Context, b *backend.Backend, to, page string) error {
	watcher, err := b.Watch(nil)
	if err != nil {
		return err
	}
	n, leave := newNotifier(to, page, b.Inbox.Prompts), b.Fleet.AddApprover()
	go func() {
		defer leave()
		for {
			changes, err := watcher.Next(ctx)
			if err != nil {
				return
			}
			if slices.ContainsFunc(changes.Prompts, n.isNew) {
				n.notify(ctx)
			}
		}
	}()
	return nil
}

func newNotifier(to, page string, pending func() []inbox.Prompt) *notifier {
	return &notifier{
		url: to, page: page, pending: pending, limit: rate.NewLimiter(rate.Every(notifyInterval), notifyBurst),
		client: &http.Client{
			Transport:     &http.Transport{DisableKeepAlives: true}, // follows no proxy variable
			Timeout:       notifyTimeout,
			CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		},
	}
}

func (n *notifier) isNew(p inbox.Prompt) bool { return !n.told[p.ID] }

// notify waits for its turn, and then tells of the prompts that are still pending
// and new. A post that fails is tried again: nobody else may be watching.
func (n *notifier) notify(ctx context.Context) {
	for try := 1; ; try++ {
		select {
		case <-time.After(max(notifyGather, time.Duration(try-1)*notifyRetry, n.limit.Reserve().Delay())):
		case <-ctx.Done():
			return
		}
		var fresh []inbox.Prompt
		told := map[string]bool{}
		for _, p := range n.pending() {
			told[p.ID] = true
			if n.isNew(p) {
				fresh = append(fresh, p)
			}
		}
		var err error
		if len(fresh) > 0 {
			err = n.post(ctx, message(fresh, n.page))
		}
		if err != nil && ctx.Err() == nil {
			slog.Warn("cannot post to notify_url", "error", err, "try", try)
		}
		if err == nil || try == notifyTries {
			n.told = told
			return
		}
	}
}

// message carries the page's address and no way to sign in to it.
func message(prompts []inbox.Prompt, page string) string {
	var b strings.Builder
	for _, p := range prompts[:min(len(prompts), notifyLines)] {
		fmt.Fprintf(&b, "%s wants to reach %s\n", p.SandboxID, p.Target())
	}
	if more := len(prompts) - notifyLines; more > 0 {
		fmt.Fprintf(&b, "and %d more\n", more)
	}
	return b.String() + "Answer at " + page + "\n"
}

func (n *notifier) post(ctx context.Context, body string) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, n.url, strings.NewReader(body))
	if err != nil {
		return errors.New("it is not a URL")
	}
	// ntfy shows these two; other receivers ignore them.
	req.Header = http.Header{"Content-Type": {"text/plain; charset=utf-8"}, "Title": {"Sallyport: approval needed"}, "Click": {n.page}}
	resp, err := n.client.Do(req)
	if failed, ok := errors.AsType[*url.Error](err); ok {
		return failed.Err // the URL's path is often a secret
	} else if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode/100 != 2 {
		return fmt.Errorf("it answered %d", resp.StatusCode)
	}
	return nil
}
