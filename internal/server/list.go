package server

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"sallyport/internal/sandbox"
)

const (
	defaultPage = 100
	maxPage     = 1000
)

// SandboxList is the reply to GET /v1/sandboxes.
type SandboxList struct {
	Sandboxes  []sandbox.Info `json:"sandboxes"`
	NextCursor *string        `json:"next_cursor"` // null on the last page
}

// position is a place in the list's order. A cursor is the last one of its page, so
// removals and additions between two pages skip and repeat nothing.
type position struct {
	created int64
	id      string
}

func positionOf(info sandbox.Info) position { return position{info.Created.UnixNano(), info.ID} }

func (p position) after(other position) bool {
	return cmp.Or(cmp.Compare(p.created, other.created), cmp.Compare(p.id, other.id)) > 0
}

func (p position) cursor() string {
	return base64.RawURLEncoding.EncodeToString(fmt.Appendf(nil, "%d %s", p.created, p.id))
}

type listQuery struct {
	states, labels []string
	from           position
	limit          int
}

func parseListQuery(values url.Values) (listQuery, error) {
	q := listQuery{states: values["state"], labels: values["label"], limit: defaultPage}
	for _, state := range q.states {
		if !slices.Contains(sandbox.States, sandbox.State(state)) {
			return q, failf(http.StatusBadRequest, "%.40q is not a state; use one of %v", state, sandbox.States)
		}
	}
	if cursor := values.Get("cursor"); cursor != "" {
		text, _ := base64.RawURLEncoding.DecodeString(cursor)
		if _, err := fmt.Sscanf(string(text), "%d %s", &q.from.created, &q.from.id); err != nil {
			return q, failf(http.StatusBadRequest, "the cursor is not valid; pass next_cursor as it came")
		}
	}
	if values.Has("limit") {
		if q.limit, _ = strconv.Atoi(values.Get("limit")); q.limit < 1 || q.limit > maxPage {
			return q, failf(http.StatusBadRequest, "limit must be from 1 to %d", maxPage)
		}
	}
	return q, nil
}

func (q listQuery) selects(info sandbox.Info) bool {
	lacks := func(label string) bool {
		key, want, exact := strings.Cut(label, "=")
		value, ok := info.Labels[key]
		return !ok || exact && value != want
	}
	return positionOf(info).after(q.from) && !slices.ContainsFunc(q.labels, lacks) &&
		(len(q.states) == 0 || slices.Contains(q.states, string(info.State)))
}

func (s *Server) listSandboxes(w http.ResponseWriter, r *http.Request) error {
	q, err := parseListQuery(r.URL.Query())
	if err != nil {
		return err
	}
	list := SandboxList{Sandboxes: []sandbox.Info{}}
	for _, info := range s.Fleet.List() {
		info, ok := visible(r, info)
		if !ok || !q.selects(info) {
			continue
		}
		if len(list.Sandboxes) == q.limit {
			list.NextCursor = new(positionOf(list.Sandboxes[q.limit-1]).cursor())
			break
		}
		list.Sandboxes = append(list.Sandboxes, info)
	}
	sandbox.MarkChanged(list.Sandboxes...)
	return reply(w, list, nil)
}
