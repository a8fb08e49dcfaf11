package inbox

import (
	"slices"
	"testing"

	"sallyport/api"
)

func TestAnAddressThatDisguisesItsHostIsWarnedOf(t *testing.T) {
	for url, want := range map[string]bool{
		"https://a.test@x.test/": true, `https://x.test\.a.test/`: true, "https:a.test@x.test": true, "https://a.test/@scope": false, "": false,
	} {
		facts := factsOf(api.Prompt{Review: api.Review{Hosted: &api.HostedReview{Uses: []api.HostedUse{{What: "an image", URL: url}}}}})
		if got := slices.ContainsFunc(facts, func(f api.Fact) bool { return f.Label == "Warning" && f.Role == api.FactEssential }); got != want {
			t.Errorf("%q has the facts %v", url, facts)
		}
	}
}
