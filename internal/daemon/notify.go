package daemon

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"slices"
	"time"

	"golang.org/x/time/rate"

	"sallyport/api"
	"sallyport/internal/backend"
)

const (
	// notifyGather lets the prompts of one page load share a message.
	notifyGather   = 300 * time.Millisecond
	notifyInterval = 30 * time.Second
	notifyBurst    = 3
	notifyTries    = 3
	notifyRetry    = 5 * time.Second
	notifyTimeout  = 10 * time.Second
)

// notifier posts new prompts to notify_url.
type notifier struct {
	url, page string
	client    *http.Client
	limit     *rate.Limiter
	pending   func() []api.Prompt
	told      map[string]bool // prompt ids

	addApprover func() (leave func())
	leave       func() // nil while it does not count as an approver
}

// startNotifier counts as an approver, so connections are held, for as long as its posts get through.
func startNotifier(ctx context.Context, b *backend.Backend, to, page string) error {
	watcher, err := b.Watch(nil)
	if err != nil {
		return err
	}
	n := newNotifier(to, page, func() []api.Prompt { return b.Inbox.List().Prompts }, b.Fleet.AddApprover)
	n.attend(true)
	go func() {
		defer n.attend(false)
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

func newNotifier(to, page string, pending func() []api.Prompt, addApprover func() func()) *notifier {
	return &notifier{
		url: to, page: page, pending: pending, addApprover: addApprover, limit: rate.NewLimiter(rate.Every(notifyInterval), notifyBurst),
		client: &http.Client{
			Transport:     &http.Transport{DisableKeepAlives: true}, // follows no proxy variable
			Timeout:       notifyTimeout,
			CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		},
	}
}

func (n *notifier) isNew(p api.Prompt) bool { return !n.told[p.ID] }

// notify waits for its turn, and then tells of the prompts that are still pending
// and new. A post that fails is tried again: nobody else may be watching.
func (n *notifier) notify(ctx context.Context) {
	for try := 1; ; try++ {
		select {
		case <-time.After(max(notifyGather, time.Duration(try-1)*notifyRetry, n.limit.Reserve().Delay())):
		case <-ctx.Done():
			return
		}
		var fresh []api.Prompt
		told := map[string]bool{}
		for _, p := range n.pending() {
			told[p.ID] = true
			if !n.told[p.ID] {
				fresh = append(fresh, p)
			}
		}
		var err error
		if len(fresh) > 0 {
			err = n.post(ctx, fresh)
		}
		if err != nil && ctx.Err() == nil {
			slog.Warn("cannot post to notify_url", "error", err, "try", try)
		}
		if err == nil || try == notifyTries {
			if n.told = told; len(fresh) > 0 {
				n.attend(err == nil)
			}
			return
		}
	}
}

// attend makes the notifier count as an approver, or not. Connections are held for one.
func (n *notifier) attend(on bool) {
	if on && n.leave == nil {
		n.leave = n.addApprover()
	} else if !on && n.leave != nil {
		n.leave()
		n.leave = nil
	}
}

func (n *notifier) post(ctx context.Context, prompts []api.Prompt) error {
	to, err := url.Parse(n.url)
	if err != nil {
		return errors.New("it is not a URL")
	}
	header, body := formatFor(to)(summary(prompts), n.page)
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, n.url, bytes.NewReader(body))
	if err != nil {
		return errors.New("it is not a URL")
	}
	req.Header = header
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
