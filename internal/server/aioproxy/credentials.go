package aioproxy

import (
	"maps"
	"net/http"
	"slices"
	"strings"

	"sallyport/internal/sandbox"
)

// visit is a request that came with its sandbox's token.
type visit struct {
	sandbox.Info
	token        string
	prefix, path string // escaped; the first is ours and the second the sandbox's
	atHome       bool   // it came under the sandbox's own host name
}

// admit finds the token in the path, a header or Basic credentials.
func (rl *relay) admit(r *http.Request) (visit, bool) {
	id, v := rl.only, visit{path: r.URL.EscapedPath()}
	take := func() string { // moves the path's first segment to the prefix
		segment, rest, _ := strings.Cut(strings.TrimPrefix(v.path, "/"), "/")
		v.prefix, v.path = v.prefix+"/"+segment, "/"+rest
		return segment
	}
	accepts := func(token string) (ok bool) {
		v.Info, ok = rl.fleet.Admit(id, token)
		v.token = token
		return ok
	}
	if strings.HasPrefix(v.path, Prefix+id) {
		take()
		if id = take(); rl.only != "" && id != rl.only {
			return v, false
		}
		named := v
		if accepts(take()) {
			return v, true
		}
		v = named
	}
	user, password, _ := r.BasicAuth()
	_, bearer, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	ok := slices.ContainsFunc([]string{bearer, password, user, r.Header.Get("X-AIO-API-Key")}, accepts)
	return v, ok
}

// stripCredentials also takes a client's key, sent out of habit, and a Referer with the token.
func (v visit) stripCredentials(h http.Header) {
	h.Del("Authorization")
	h.Del("X-API-Key")
	maps.DeleteFunc(h, func(_ string, values []string) bool {
		return slices.ContainsFunc(values, func(value string) bool { return strings.Contains(value, v.token) })
	})
}
