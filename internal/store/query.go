package store

import (
	"cmp"
	"context"
	"database/sql"
	"encoding/json"
	"maps"
	"slices"
	"time"

	"sallyport/api"
	"sallyport/internal/record"
	"sallyport/internal/wait"
)

// scanRecord reads a row that has an id and a document.
func scanRecord(rows *sql.Rows, r *record.Record) error {
	var document []byte
	if err := rows.Scan(&r.ID, &document); err != nil {
		return err
	}
	return json.Unmarshal(document, (*storedRecord)(r))
}

// maxFollowers is how many of the readers that wait for records may read at once. Every sandbox can have
// one, and the writer and the page, whose prompts follow its reads, must not queue behind them all.
const maxFollowers = 2

// AwaitRecords is Records, but while f selects nothing it waits for more, until ctx ends.
// It looks at each record once. If f is oldest first, next is the After that goes on from there.
func (l *Log) AwaitRecords(ctx context.Context, f Filter) (records []record.Record, next int64, err error) {
	const pace = 25 * time.Millisecond // bounds what a waiting reader costs
	for {
		written := l.Written(f.SandboxID)
		l.followers <- struct{}{}
		last, err := l.LastID()
		if err == nil {
			records, err = l.Records(f)
		}
		<-l.followers
		if err != nil {
			return nil, 0, err
		}
		if f.Before > 0 {
			last = min(last, f.Before-1)
		}
		f.After = max(f.After, last)
		if len(records) > 0 {
			return records, nextAfter(f, records), nil
		}
		select {
		case <-written:
		case <-ctx.Done():
		}
		if !wait.Sleep(ctx, pace) {
			return records, f.After, nil
		}
	}
}

// nextAfter is for a page of records from a search that could have come as far as f.After.
func nextAfter(f Filter, page []record.Record) int64 {
	switch last := page[len(page)-1].ID; {
	case !f.OldestFirst:
		return 0
	case len(page) == f.Limit:
		return last
	default:
		return max(last, f.After)
	}
}

// LastID returns an id that every stored record is at or below, and every later one above.
func (l *Log) LastID() (id int64, err error) {
	err = l.db.QueryRow("SELECT coalesce(max(seq), 0) FROM sqlite_sequence WHERE name = 'records'").Scan(&id)
	return id, l.explain(err)
}

// Traffic is kept in steps of UsageStep for UsageKept.
const (
	UsageStep = 10 * time.Second
	UsageKept = 24 * time.Hour

	chartSteps = 90
	chartHosts = 8
)

// Traffic sums the span before now, for one sandbox or, with no id, for all.
func (l *Log) Traffic(sandboxID string, span time.Duration, now time.Time) (api.Traffic, error) {
	step := int64((max(span/chartSteps, 1) + UsageStep - 1) / UsageStep * UsageStep / time.Second)
	steps := max(int64(span/time.Second)/step, 1)
	start := (now.Unix()/step - steps + 1) * step

	type cell struct {
		record.Usage
		step int64
	}
	cells, err := collect(l.db, func(rows *sql.Rows, c *cell) error { return rows.Scan(&c.Host, &c.step, &c.Up, &c.Down) }, `
		WITH recent AS (SELECT * FROM usage WHERE time >= ?1 AND time < ?1 + ?2 * ?3 AND ?4 IN ('', sandbox_id)),
		busiest AS (SELECT host FROM recent WHERE host != '' GROUP BY host ORDER BY total(up + down) DESC LIMIT ?5)
		SELECT iif(host IN busiest, host, ''), (time - ?1) / ?2, CAST(total(up) AS INTEGER), CAST(total(down) AS INTEGER)
		FROM recent GROUP BY 1, 2`,
		start, step, steps, sandboxID, chartHosts)

	byHost, totals := map[string]api.TrafficSeries{}, map[string]int64{}
	for _, c := range cells {
		if _, ok := byHost[c.Host]; !ok {
			byHost[c.Host] = api.TrafficSeries{Host: c.Host, Up: make([]int64, steps), Down: make([]int64, steps)}
		}
		byHost[c.Host].Up[c.step], byHost[c.Host].Down[c.step] = c.Up, c.Down
		totals[c.Host] += c.Up + c.Down
	}
	totals[""] = -1
	series := slices.AppendSeq([]api.TrafficSeries{}, maps.Values(byHost))
	slices.SortFunc(series, func(a, b api.TrafficSeries) int {
		return cmp.Or(cmp.Compare(totals[b.Host], totals[a.Host]), cmp.Compare(a.Host, b.Host))
	})
	return api.Traffic{Start: time.Unix(start, 0).UTC(), StepSeconds: step, Series: series}, l.explain(err)
}
