package approval

import (
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"sallyport/api"
)

func push(key string) Review { return Review{Kind: api.PromptPush, Key: key} }

func (d *desk) review(review Review, stands func() bool) *connection {
	c := new(connection)
	c.outcome.Store(uint32(held))
	q := Question{Subject: target(d, "a.test"), Review: review, Stands: stands}
	go func() { c.outcome.Store(uint32(d.Await(d.Context(), q, c.gone.Load).Outcome)) }()
	synctest.Wait()
	return c
}

func always() bool { return true }

func TestAYesCoversOnlyTheReviewThatWasShown(t *testing.T) {
	atDesk(t, func(d *desk) {
		shown, same, other := d.review(push("1"), always), d.review(push("1"), always), d.review(push("2"), always)
		otherKind, host := d.review(Review{Kind: api.PromptHosted, Key: "1"}, always), d.connect("a.test")
		d.AnswerReview(push("1"), true, "")
		d.want(AllowedOnce, shown, same)
		d.want(held, other, otherKind, host, d.review(push("1"), always))

		d.AnswerOnce(target(d, "a.test"), true)
		d.want(AllowedOnce, host)
		d.want(held, other, otherKind)
	})
}

func TestALateAnswerWaitsForTheSameReviewWhileItsQuestionStands(t *testing.T) {
	atDesk(t, func(d *desk) {
		var settled atomic.Bool
		stands := func() bool { return !settled.Load() }
		d.SetHold(0)
		d.want(Unattended, d.review(push("1"), stands), d.review(push("2"), stands))
		d.AnswerReview(push("1"), false, "not today")
		d.AnswerReview(push("2"), true, "")
		d.Review()
		if got := d.Await(d.Context(), Question{Review: push("1"), Stands: stands}, nil); got != (Reply{DeniedOnce, "not today"}) {
			t.Errorf("the next try got %+v", got)
		}

		d.SetHold(hold)
		waiting := d.review(push("3"), stands)
		settled.Store(true)
		d.Review()
		d.want(Decided, waiting)
		settled.Store(false)
		d.want(held, d.review(push("2"), stands))
	})
}

func TestAFloodOfReviewsPushesOutNoOtherPrompt(t *testing.T) {
	atDesk(t, func(d *desk) {
		host, first := d.connect("a.test"), d.review(push("first"), always)
		for i := range 2 * MaxPrompts {
			d.review(push(fmt.Sprint(i)), always)
		}
		d.want(held, host, first)
		if n := len(d.Pending()); n != 1+maxReviews {
			t.Errorf("%d prompts are pending", n)
		}
	})
}

func TestDetailsMustFitTheirKindAndBeShownWhole(t *testing.T) {
	fits := api.Review{Push: &api.PushReview{}}
	if err := CheckDetails(api.PromptPush, fits); err != nil {
		t.Error(err)
	}
	for name, err := range map[string]error{
		"another kind":    CheckDetails(api.PromptUpload, fits),
		"an unknown kind": CheckDetails("other", api.Review{}),
		"two kinds":       CheckDetails(api.PromptPush, api.Review{Push: fits.Push, Upload: &api.UploadReview{}}),
		"too much":        CheckDetails(api.PromptPush, api.Review{Push: &api.PushReview{Repo: strings.Repeat("x", maxDetails)}}),
	} {
		if err == nil {
			t.Errorf("%s passed", name)
		}
	}
}
