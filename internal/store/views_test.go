package store

import (
	"cmp"
	"database/sql"
	"errors"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"sallyport/api"
	"sallyport/internal/record"
)

// anEdge is where buckets of every width begin.
var anEdge = time.UnixMilli(5400 * widths[len(widths)-1])

var measures = slices.Sorted(maps.Keys(measureSQL))

func summarizeAll(l *Log) {
	l.UnstoredGaps("")
	l.writer.Wait()
	for l.summarize(1) {
	}
}

type dice struct{ *rand.Rand }

func pick[T any](d dice, items ...T) T { return items[d.IntN(len(items))] }

// time is often on the edge of a bucket, or a millisecond from it.
func (d dice) time() time.Time {
	return anEdge.Add(time.Millisecond * time.Duration(pick(d, widths...)*(d.Int64N(5)-2)+pick(d, -1, 0, 1, d.Int64N(20*minute))))
}

func (d dice) entry(size int) Entry {
	e := Entry{SandboxID: pick(d, "a", "b", "c")}
	for range size {
		r := record.Record{
			Time: d.time(), Kind: pick(d, record.Connection, record.Request, pick(d, record.Kinds...)), Verdict: pick(d, record.Allow, record.Deny),
			Host: pick(d, "a.test", "files.a.test", "b.test", "2001:db8::80", ""), Port: pick[uint16](d, 80, 443),
			BytesUp: pick(d, 0, d.Int64N(1e9)), BytesDown: pick(d, 0, d.Int64N(1e12)), Count: pick[int64](d, 0, 0, 7),
			DurationMS: d.Int64N(30 * minute), Flagged: d.IntN(9) == 0,
		}
		e.Records = append(e.Records, r)
	}
	return e
}

func (d dice) filter() Filter {
	return Filter{
		SandboxID: pick(d, "", "", "a", "b"), Host: pick(d, "", "", "", "A.test", "files", "a.test:80", ":80", "[2001:db8::80]:443", "none"),
		Verdict: pick(d, "", "", record.Allow, record.Deny), Since: pick(d, time.Time{}, d.time()), Until: pick(d, time.Time{}, d.time()),
		Kinds: pick(d, nil, nil, []record.Kind{record.Gap}, []record.Kind{record.Request, record.Gap, pick(d, record.Kinds...)}),
	}
}

// selected is the plain way to apply a filter.
func selected(records []record.Record, f Filter) []record.Record {
	return slices.DeleteFunc(slices.Clone(records), func(r record.Record) bool {
		last := r.Time
		if r.Kind == record.Gap {
			last = r.End()
		}
		ofLife := slices.Contains([]record.Kind{record.Start, record.Command, record.Mount, record.Secret, record.Exit}, r.Kind)
		return ofLife && len(f.Kinds) == 0 && !f.Life ||
			cmp.Or(f.SandboxID, r.SandboxID) != r.SandboxID || cmp.Or(f.Verdict, r.Verdict) != r.Verdict || !f.hasKind(r.Kind) ||
			!record.ParseHostSearch(f.Host).Matches(r) || last.Before(f.Since) || !f.Until.IsZero() && !r.Time.Before(f.Until) ||
			r.ID <= f.After || f.Before > 0 && r.ID >= f.Before
	})
}

func addTo(t api.HostTotal, r record.Record) api.HostTotal {
	t.BytesUp, t.BytesDown = t.BytesUp+r.BytesUp, t.BytesDown+r.BytesDown
	if r.Refused() {
		t.Refusals += max(r.Count, 1)
	} else if r.Kind == record.Connection || r.Kind == record.Request {
		t.Connections += max(r.Count, 1)
	}
	if r.Flagged {
		t.Flagged++
	}
	return t
}

func measureOf(t api.HostTotal, m api.Measure) int64 {
	return map[api.Measure]int64{
		api.MeasureSent: t.BytesUp, api.MeasureReceived: t.BytesDown, api.MeasureConnections: t.Connections, api.MeasureRefusals: t.Refusals,
	}[m]
}

// wantTotals compares the totals and the chart with sums of records.
func wantTotals(t *testing.T, l *Log, records []record.Record, f Filter, by api.Measure) {
	t.Helper()
	f.Limit = api.MaxRecords
	got, err := l.HostTotals(t.Context(), f, by)
	must(t, err)
	chart, err := l.Chart(t.Context(), f, by, anEdge.Add(10*24*time.Hour))
	must(t, err)
	var sum api.HostTotal
	byHost, steps := map[string]api.HostTotal{}, make([]int64, chart.Steps)
	for _, r := range selected(records, f) {
		if r.Kind.IsTraffic() {
			sum, byHost[r.Host] = addTo(sum, r), addTo(byHost[r.Host], r)
			steps[r.Time.Sub(chart.Start)/time.Second/time.Duration(chart.StepSeconds)] += measureOf(addTo(api.HostTotal{}, r), by)
		}
	}
	var want []api.HostTotal
	for host, total := range byHost {
		if total != (api.HostTotal{}) {
			total.Host = host
			want = append(want, total)
		}
	}
	slices.SortFunc(want, func(a, b api.HostTotal) int {
		return cmp.Or(cmp.Compare(measureOf(b, by), measureOf(a, by)), cmp.Compare(b.Refusals, a.Refusals), cmp.Compare(a.Host, b.Host))
	})
	if !slices.Equal(got.Hosts, want) || got.Sum != sum || got.HostCount != int64(len(want)) {
		t.Fatalf("%+v by %s has the totals\n%+v, want\n%+v and %+v", f, by, got, want, sum)
	}
	for _, s := range chart.Series {
		for i, value := range s.Values {
			steps[i] -= value
		}
	}
	if slices.ContainsFunc(steps, func(n int64) bool { return n != 0 }) || chart.Steps > maxChartSteps+2 {
		t.Fatalf("%+v has a chart of %s that is off by %v", f, by, steps)
	}
}

func wantPage(t *testing.T, l *Log, records []record.Record, f Filter) {
	t.Helper()
	got, err := l.Records(f)
	want := selected(records, f)
	if !f.OldestFirst {
		slices.Reverse(want)
	}
	if want = want[:min(len(want), f.Limit)]; err != nil || !slices.Equal(got, want) {
		t.Fatalf("%+v selects (%v)\n%+v, want\n%+v", f, err, got, want)
	}
}

func TestViewsEqualTheRecords(t *testing.T) {
	t.Parallel()
	l, d := openLog(t, newPath(t)), dice{rand.New(rand.NewPCG(1, 2))}
	l.bounds.quiet = 3
	for round := range 4 {
		must(t, errors.Join(add(l, d.entry(50)), add(l, d.entry(20))))
		exec(t, l.db, "UPDATE sqlite_sequence SET seq = seq + 2000") // so that a search has to open wide buckets
		if round%2 == 0 {
			summarizeAll(l)
		}
		must(t, add(l, d.entry(10)))
		if round%3 == 2 {
			must(t, l.Trim(t.Context(), time.Hour, 100*mib, d.time()))
		}
		records := all(t, l)
		wantTotals(t, l, records, Filter{Since: anEdge.Add(-2*time.Minute - time.Millisecond), Until: anEdge.Add(2*time.Minute + time.Millisecond)}, api.MeasureSent)
		for range 8 {
			f := d.filter()
			wantTotals(t, l, records, f, pick(d, measures...))
			f.After, f.Before = pick(d, 0, pick(d, records...).ID), pick(d, 0, pick(d, records...).ID)
			f.OldestFirst, f.Limit = d.IntN(2) == 0, pick(d, 1, 5, 1000)
			wantPage(t, l, records, f)
		}
	}
	wantNoSummariesOnceTrimmed(t, l)
}

func wantNoSummariesOnceTrimmed(t *testing.T, l *Log) {
	t.Helper()
	must(t, l.Trim(t.Context(), time.Hour, 100*mib, anEdge.Add(year)))
	if n := (&trimmer{Log: l}).number("SELECT (SELECT count(*) FROM summaries) + (SELECT count(*) FROM busy_minutes)"); n != 0 {
		t.Errorf("%d summaries outlast their records", n)
	}
}

func TestFloodOfNamesHidesNoBytesAndNoName(t *testing.T) {
	t.Parallel()
	l, flood := openLog(t, newPath(t)), Entry{SandboxID: "a"}
	l.bounds = summaryBounds{maxRows: 20, quiet: 2}
	for i := range 50 {
		flood.Records = append(flood.Records, record.Record{Time: anEdge, Kind: record.Lookup, Verdict: record.Deny, Host: fmt.Sprintf("n%d.test", i)})
	}
	for _, up := range []int64{0, 150, 0} {
		flood.Records = append(flood.Records, record.Record{
			Time: anEdge.Add(time.Duration(up+1) * time.Millisecond), Kind: record.Connection, Verdict: record.Allow, Host: "drop.test", BytesUp: up,
		})
	}
	flood.Records[52].Time = anEdge.Add(time.Second)
	must(t, add(l, flood))
	summarizeAll(l)
	got, err := l.HostTotals(t.Context(), Filter{Limit: 1}, api.MeasureSent)
	if err != nil || got.Hosts[0].BytesUp != 150 || got.HostCount != 21 || got.Unnamed != (api.HostTotal{Refusals: 30, Connections: 1}) ||
		got.Sum != (api.HostTotal{BytesUp: 150, Refusals: 50, Connections: 3}) {
		t.Errorf("the totals are %+v (%v)", got, err)
	}
	for _, host := range []string{"n49", "drop", "test"} {
		wantTotals(t, l, all(t, l), Filter{Host: host}, api.MeasureRefusals)
		wantPage(t, l, all(t, l), Filter{Host: host, Limit: 10})
	}
	must(t, l.Trim(t.Context(), time.Hour, 100*mib, anEdge.Add(time.Hour+2*time.Millisecond)))
	wantTotals(t, l, all(t, l), Filter{}, api.MeasureSent)
	wantNoSummariesOnceTrimmed(t, l)
}

func TestFloodOfNamesHidesNoFlaggedHost(t *testing.T) {
	l, e := openLog(t, newPath(t)), many(2, anEdge)
	l.bounds = summaryBounds{maxRows: 1}
	e.Records[1].Host, e.Records[1].Verdict, e.Records[1].Flagged = "drop.test", record.Deny, true
	must(t, add(l, e))
	summarizeAll(l)
	wantTotals(t, l, all(t, l), Filter{}, api.MeasureSent)
}

func TestOpenConnectionIsCountedApartUntilItsRecordComes(t *testing.T) {
	l, now := openLog(t, newPath(t)), time.Now()
	_, err := l.ExpectSidecar("a", "i")
	must(t, err)
	r := record.Record{ID: 7, Time: now.Add(-time.Hour), Kind: record.Connection, Verdict: record.Allow, Host: "h.test", Port: 443, BytesUp: 5, BytesDown: 9}
	want := func(f Filter, sum api.HostTotal) {
		t.Helper()
		l.UnstoredGaps("")
		if got, err := l.HostTotals(t.Context(), f, api.MeasureSent); err != nil || got.Sum != sum {
			t.Errorf("%+v sums to %+v (%v), want %+v", f, got.Sum, err, sum)
		}
	}
	l.AppendBatch(Batch{Entry: Entry{SandboxID: "a", Instance: "i"}, Sidecar: "s", Number: 1, Notes: []record.Record{r}}, func(error) {})
	want(Filter{SandboxID: "a", Host: "h.test:443", Since: now}, api.HostTotal{Open: 1, OpenBytesUp: 5, OpenBytesDown: 9})
	for _, f := range []Filter{{SandboxID: "b"}, {Host: ":80"}, {Verdict: record.Deny}, {Until: now.Add(-2 * time.Hour)}, {Kinds: []record.Kind{record.Lookup}}} {
		want(f, api.HostTotal{})
	}
	l.AppendBatch(Batch{Entry: Entry{SandboxID: "a", Instance: "i", Records: []record.Record{r}}, Sidecar: "s", Number: 2, Ended: []int64{7}}, func(error) {})
	want(Filter{}, api.HostTotal{Connections: 1, BytesUp: 5, BytesDown: 9})
}

func TestShortChartCountsBytesWhenTheyMoved(t *testing.T) {
	l, now := openLog(t, newPath(t)), anEdge.Add(time.Hour)
	must(t, add(l, Entry{
		SandboxID: "a", Usage: []record.Usage{{Host: "h", Up: 3, Time: now.Add(-time.Minute)}, {Host: "other", Up: 1, Time: now}},
		Records: []record.Record{{Time: now.Add(-10 * time.Minute), Kind: record.Connection, Verdict: record.Allow, Host: "h", Port: 80, BytesUp: 3}},
	}))
	for host, ago := range map[string]time.Duration{"H": time.Minute, "h:80": 10 * time.Minute} {
		chart, err := l.Chart(t.Context(), Filter{Host: host, Since: now.Add(-15 * time.Minute)}, api.MeasureSent, now)
		must(t, err)
		step := now.Add(-ago).Sub(chart.Start) / time.Second / time.Duration(chart.StepSeconds)
		if chart.AsMoved != (host == "H") || chart.Series[0].Host != "h" || chart.Series[0].Values[step] != 3 {
			t.Errorf("%s has the chart %+v, want 3 in step %d", host, chart, step)
		}
	}
}

func TestAbsurdRecordFailsNoViewAndLeavesNoTrace(t *testing.T) {
	l, e := openLog(t, newPath(t)), many(4, anEdge)
	e.Records[0].BytesUp, e.Records[1].BytesUp, e.Records[2].Time = math.MaxInt64, math.MaxInt64, time.Time{}
	e.Records[3].BytesUp, e.Records[3].Time = 5, anEdge.Add(time.Second)
	must(t, add(l, e))
	summarizeAll(l)
	_, err := l.Chart(t.Context(), Filter{}, api.MeasureSent, anEdge)
	must(t, errors.Join(err, l.Trim(t.Context(), time.Hour, 100*mib, anEdge.Add(time.Hour+time.Millisecond))))
	wantTotals(t, l, all(t, l), Filter{}, api.MeasureSent)
}

func TestEveryLoggedSandboxIsListed(t *testing.T) {
	l := openLog(t, newPath(t))
	exec(t, l.db, `WITH RECURSIVE n(i) AS (VALUES (0) UNION ALL SELECT i + 1 FROM n WHERE i < 1001)
		INSERT INTO records SELECT NULL, 0, format('s%04d', min(i, 1000)), 'gap', '', '', x'' FROM n`)
	for prefix, want := range map[string]string{"": "1000 true", "s0": "1000 false", "s1": "1 false", "s001": "10 false", "r": "0 false", "t": "0 false"} {
		if list, err := l.Sandboxes(t.Context(), prefix); err != nil || fmt.Sprint(len(list.IDs), list.More) != want {
			t.Errorf("%q finds %d, more: %v (%v), want %s", prefix, len(list.IDs), list.More, err, want)
		}
	}
}

func TestEarlierFormatsKeepEveryRecordAndGainSummaries(t *testing.T) {
	t.Parallel()
	for format := 1; format < len(logMigrations); format++ {
		path, d := newPath(t), dice{rand.New(rand.NewPCG(3, 4))}
		db, err := open(path, logMigrations[:format])
		must(t, err)
		var want []record.Record
		must(t, transact(db, func(tx *sql.Tx) error {
			w := newWriter(tx)
			w.lives["a"] = 0 // that format has none to look up
			for i, r := range d.entry(60).Records {
				r.ID, r.SandboxID, r.Time = int64(i+1)*50, "a", r.Time.UTC()
				w.addRecord(r.ID, "a", r)
				want = append(want, r)
			}
			return w.err
		}))
		must(t, db.Close())

		l := openLog(t, path)
		wantTotals(t, l, want, Filter{}, api.MeasureSent)
		must(t, l.Resume(nil))
		l.writer.Wait()
		if through := (&trimmer{Log: l}).number("SELECT through FROM summarized"); through != 3000 || !slices.Equal(all(t, l), want) {
			t.Errorf("format %d: records have changed, or are summed only through %d", format, through)
		}
		wantTotals(t, l, want, Filter{}, api.MeasureSent)
	}
}

// uploads are n records, each to a host of its own, which makes the summaries as large as they get.
func uploads(n int) Entry {
	e := many(n, anEdge)
	for i := range e.Records {
		e.Records[i].Host, e.Records[i].BytesUp = fmt.Sprintf("%060d.test", i), 1
	}
	return e
}

func TestFullLogOfTheFirstFormatLosesNothingToItsSummaries(t *testing.T) {
	t.Parallel()
	const n = maxTail
	path := newPath(t)
	db, err := open(path, logMigrations[:1])
	must(t, err)
	must(t, transact(db, func(tx *sql.Tx) error {
		w := newWriter(tx)
		w.lives[uploads(0).SandboxID] = 0 // that format has none to look up
		w.write(queued{Entry: uploads(n)})
		return w.err
	}))
	old := trimmer{Log: &Log{db: db}}
	maxSize := old.used() - old.sizeOf("names") - old.sizeOf("names_by_instance") // the least at which that release kept all
	must(t, errors.Join(old.err, db.Close()))

	l := openLog(t, path)
	summarizeAll(l)
	must(t, l.Trim(t.Context(), year, maxSize, anEdge))
	if left, size := len(all(t, l)), (&trimmer{Log: l}).sizeOf("summaries"); left != n || size < maxSize/2 {
		t.Errorf("%d of %d records are left, with %d bytes of summaries", left, n, size)
	}
}

func TestSummariesStopAtTheirLimitAndGoOnAfterATrim(t *testing.T) {
	t.Parallel()
	const limit = 200 << 10
	l := openLog(t, newPath(t))
	l.LimitSummaries(limit)
	want := func(through int64) {
		t.Helper()
		summarizeAll(l)
		db := trimmer{Log: l}
		if got, size := db.number("SELECT through FROM summarized"), db.sizeOf("summaries"); got != through || size > limit {
			t.Errorf("the summaries reach to %d in %d bytes, want %d in at most %d", got, size, through, limit)
		}
		wantTotals(t, l, all(t, l), Filter{}, api.MeasureSent)
	}
	later := uploads(150)
	for i := range later.Records {
		later.Records[i].Time = anEdge.Add(5 * 24 * time.Hour)
	}
	must(t, add(l, uploads(150)))
	want(150)
	must(t, add(l, later))
	want(150)
	must(t, l.Trim(t.Context(), time.Hour, 100*mib, later.Records[0].Time))
	want(300)
}

// No view may walk a table that grows with the log. Each step is a search in a range that the filter,
// a bucket or the tail bounds.
func TestViewsScanNoTable(t *testing.T) {
	t.Parallel()
	l, d := openLog(t, newPath(t)), dice{rand.New(rand.NewPCG(5, 6))}
	l.bounds.quiet = 1
	for range 3 {
		must(t, add(l, d.entry(30)))
		exec(t, l.db, "UPDATE sqlite_sequence SET seq = seq + 2000")
	}
	summarizeAll(l)
	queries := map[string][]any{}
	l.observe = func(query string, args []any) { queries[query] = args }
	for range 10 {
		f := d.filter()
		f.Limit = 10
		_, err := l.Records(f)
		_, chartErr := l.Chart(t.Context(), f, api.MeasureSent, anEdge)
		_, listErr := l.Sandboxes(t.Context(), "")
		must(t, errors.Join(err, chartErr, listErr))
	}
	_, err := l.Chart(t.Context(), Filter{Since: anEdge.Add(-time.Hour)}, api.MeasureSent, anEdge)
	must(t, err)

	grows := regexp.MustCompile(`^(SCAN|SEARCH) (records|summaries|usage|busy_minutes)\b`)
	bounded := regexp.MustCompile(`^SEARCH .*\(.*(rowid[>=]\?|<expr>=\?|<expr>>\? AND <expr><\?|width=\? AND sandbox_id=\?|time>\? AND time<\?)|COVERING INDEX records_by_sandbox \(sandbox_id>\?`)
	seen := ""
	for query, args := range queries {
		plan, err := collect(l.db, func(rows *sql.Rows, step *string) error { return rows.Scan(new(int), new(int), new(int), step) },
			"EXPLAIN QUERY PLAN "+query, args...)
		must(t, err)
		for _, step := range plan {
			if seen += step; grows.MatchString(step) && !bounded.MatchString(step) {
				t.Errorf("%s, in %s", step, query)
			}
		}
	}
	for _, name := range []string{"records_by_minute", "records_gaps", "summaries_unnamed", "usage"} {
		if !strings.Contains(seen, name) {
			t.Errorf("no view used %s", name)
		}
	}
}
