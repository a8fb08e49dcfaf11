package server

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"

	"sallyport/api"
	"sallyport/internal/events"
	"sallyport/internal/sandbox"
)

const (
	defaultPage = 100
	maxPage     = 1000
)

var states = []api.State{
	api.StateStarting, api.StateRunning, api.StateReleased, api.StateReconnecting, api.StatePaused, api.StateStopped, api.StateOrphaned,
}

// position is a place in the list's order. A cursor is the last one of its page, so
// removals and additions between two pages skip and repeat nothing.
type position struct {
	created int64
	id      string
}

func positionOf(info api.Sandbox) position { return position{info.Created.UnixNano(), info.ID} }

func (p position) compare(other position) int {
	return cmp.Or(cmp.Compare(p.created, other.created), cmp.Compare(p.id, other.id))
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
		if !slices.Contains(states, api.State(state)) {
			return q, failf(http.StatusBadRequest, "%.40q is not a state; use one of %v", state, states)
		}
	}
	if cursor := values.Get("cursor"); cursor != "" {
		text, _ := base64.RawURLEncoding.DecodeString(cursor)
		if _, err := fmt.Sscanf(string(text), "%d %s", &q.from.created, &q.from.id); err != nil {
			return q, failf(http.StatusBadRequest, "the cursor is not valid; pass next_cursor as it came")
		}
	}
	if values.Has("limit") {
		q.limit, _ = strconv.Atoi(values.Get("limit"))
		if q.limit < 1 || q.limit > maxPage {
			return q, failf(http.StatusBadRequest, "limit must be from 1 to %d", maxPage)
		}
	}
	return q, nil
}

func (q listQuery) selects(info api.Sandbox) bool {
	return positionOf(info).compare(q.from) > 0 && events.Selection{Labels: q.labels}.Matches(info.ID, info.Labels) &&
		(len(q.states) == 0 || slices.Contains(q.states, string(info.State)))
}

func (s *Server) listSandboxes(w http.ResponseWriter, r *http.Request) error {
	q, err := parseListQuery(r.URL.Query())
	if err != nil {
		return err
	}
	var all []api.Sandbox
	if _, isAdmin := caller(r); isAdmin {
		s.Fleet.Survey(r.Context())
		all = s.Fleet.Orphans()
	}
	all = append(all, withConfigChanged(r, slices.DeleteFunc(s.Fleet.List(), func(sb *sandbox.Sandbox) bool { return !owns(r, sb) })...)...)
	slices.SortFunc(all, func(a, b api.Sandbox) int { return positionOf(a).compare(positionOf(b)) })

	page := api.SandboxList{Sandboxes: []api.Sandbox{}}
	for _, info := range all {
		if !q.selects(info) {
			continue
		}
		if len(page.Sandboxes) == q.limit {
			page.NextCursor = new(positionOf(page.Sandboxes[q.limit-1]).cursor())
			break
		}
		page.Sandboxes = append(page.Sandboxes, info)
	}
	return reply(w, page, nil)
}
