package release

import (
	"maps"
	"regexp"
	"testing"

	"sallyport/e2e/lab"
)

func TestOpenAPIDocument(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.serve()
	lab.Check(t, u.facts.AddOpenAPI([]byte(u.admin.quiet().text(200, "GET /v1/openapi.json", ""))))
	pin(t, "openapi.txt", u.facts)
}

// The document could say more than the daemon does, so all that it lets a request hold must also have been sent.
func TestEveryDocumentedRequestIsPinned(t *testing.T) {
	request := regexp.MustCompile(`^\S+ \S+( query:\w+| request\.[^*]+)?$`)
	for _, release := range releases(t) {
		sent := pinned(t, release, "api.txt")
		maps.Copy(sent, pinned(t, release, "traffic.txt"))
		for _, place := range pinned(t, release, "openapi.txt").Places() {
			if request.MatchString(place) && sent[place] == nil {
				t.Errorf("release %s was pinned without a call of %s", release, place)
			}
		}
	}
}
