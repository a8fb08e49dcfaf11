package store

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math"
	"net/netip"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"sallyport/internal/allowlist"
	"sallyport/internal/record"
)

const (
	year = 365 * 24 * time.Hour
	mib  = 1 << 20
)

func openLog(t testing.TB, path string) *Log {
	t.Helper()
	l, err := OpenLog(path)
	must(t, err)
	t.Cleanup(func() { _ = l.Close() })
	return l
}

func add(l *Log, e Entry) error {
	stored := make(chan error, 1)
	l.Append(e, func(err error) { stored <- err })
	return <-stored
}

func many(n int, at time.Time) Entry {
	r := record.Record{Time: at, Kind: record.Connection, Host: "example.test", Verdict: record.Allow}
	return Entry{SandboxID: "a", Records: slices.Repeat([]record.Record{r}, n)}
}

func all(t testing.TB, l *Log) []record.Record {
	t.Helper()
	records, err := l.Records(Filter{Limit: 1 << 30, OldestFirst: true, Life: true})
	must(t, err)
	return records
}

func TestFilters(t *testing.T) {
	l, now := openLog(t, newPath(t)), time.Now()
	must(t, add(l, Entry{SandboxID: "a", Records: []record.Record{
		{Time: now.Add(-time.Hour), Kind: record.Connection, Host: "pypi.test", Verdict: record.Allow},
		{Time: now, Kind: record.Lookup, Host: "_srv.npm.test", Verdict: record.Deny, ID: 99, SandboxID: "b"},
	}}))
	must(t, add(l, Entry{SandboxID: "b", Records: []record.Record{{Time: now, Kind: record.Request, Host: "files.pypi.test", Verdict: record.Deny}}}))
	for _, c := range []struct {
		Filter
		want string
	}{
		{Filter{}, "3b 2a 1a"},
		{Filter{Limit: 2}, "3b 2a"},
		{Filter{Limit: 2, OldestFirst: true}, "1a 2a"},
		{Filter{After: 1, Before: 3}, "2a"},
		{Filter{SandboxID: "b"}, "3b"},
		{Filter{SandboxID: "' OR ''='"}, ""},
		{Filter{Host: "PyPI"}, "3b 1a"},
		{Filter{Host: "_"}, "2a"},
		{Filter{Verdict: record.Deny, SandboxID: "a"}, "2a"},
		{Filter{Kinds: []record.Kind{record.Request, record.Connection}}, "3b 1a"},
		{Filter{Since: now}, "3b 2a"},
	} {
		if c.Limit == 0 {
			c.Limit = 10
		}
		records, err := l.Records(c.Filter)
		var got []string
		for _, r := range records {
			got = append(got, fmt.Sprint(r.ID, r.SandboxID))
		}
		if err != nil || strings.Join(got, " ") != c.want {
			t.Errorf("%+v selects %q (%v), want %q", c.Filter, got, err, c.want)
		}
	}
}

func TestCloseWritesWhatIsQueued(t *testing.T) {
	path := newPath(t)
	l := openLog(t, path)
	var stored atomic.Int64
	for range 100 {
		l.Append(many(1, time.Now()), func(error) { stored.Add(1) })
	}
	must(t, l.Close())
	if err := add(l, many(1, time.Now())); !errors.Is(err, os.ErrClosed) {
		t.Errorf("a closed log answers %v", err)
	}
	if n := len(all(t, openLog(t, path))); n != 100 || stored.Load() != 100 {
		t.Errorf("%d records are there and %d were confirmed, want 100", n, stored.Load())
	}
}

func TestTrimByAgeReusesNoID(t *testing.T) {
	l, now := openLog(t, newPath(t)), time.Now()
	must(t, errors.Join(add(l, many(trimStep+1, now.Add(-2*time.Hour))), add(l, many(3, now))))
	must(t, l.Trim(t.Context(), time.Hour, 100*mib, now))
	if left := all(t, l); len(left) != 4 || left[0].Reason != string(record.Trimmed) || left[0].Count != trimStep+1 {
		t.Fatalf("%d records are left, want a gap for the others and 3", len(left))
	}
	must(t, l.Trim(t.Context(), time.Hour, 100*mib, now.Add(year)))
	last, err := l.LastID()
	must(t, errors.Join(err, add(l, many(1, now))))
	if left := all(t, l); last != trimStep+4 || len(left) != 1 || left[0].ID != last+1 {
		t.Errorf("the last id was %d, and then came %+v", last, left)
	}
}

func TestTrimDoesNotHoldUpAStop(t *testing.T) {
	l, now := openLog(t, newPath(t)), time.Now()
	stopped, stop := context.WithCancel(t.Context())
	stop()
	must(t, errors.Join(add(l, many(2, now)), l.Trim(stopped, time.Hour, mib, now.Add(year))))
	wantLog(t, l, "ok ok")
}

func TestTrimBySizeKeepsTheNewest(t *testing.T) {
	t.Parallel()
	const n = 4 * trimStep
	l := openLog(t, newPath(t))
	must(t, errors.Join(add(l, many(n, time.Now())), l.Trim(t.Context(), year, mib, time.Now())))
	db := trimmer{Log: l}
	left, used := all(t, l), db.sizeOf("records")+db.sizeOf("records_by_sandbox")+db.sizeOf("records_by_verdict")
	if len(left) == 0 || len(left) == n || left[len(left)-1].ID != n || used > mib {
		t.Errorf("%d records are left, in %d bytes", len(left), used)
	}
}

func TestFloodOfNamesIsBoundedAndSparesTheRecords(t *testing.T) {
	t.Parallel()
	l, flood := openLog(t, newPath(t)), Entry{Instance: "flood"}
	for i := range keptNames + 100 {
		host, err := allowlist.ParseHost(fmt.Sprintf("n%d.test", i))
		must(t, err)
		flood.Names = append(flood.Names, allowlist.Binding{Host: host, Addr: netip.AddrFrom4([4]byte{198, 18, byte(i >> 8), byte(i)})})
	}
	must(t, errors.Join(add(l, many(10, time.Now())), add(l, Entry{Instance: "quiet", Names: flood.Names[:1]}), add(l, flood)))
	must(t, l.Trim(t.Context(), year, mib, time.Now()))
	if records, rows := len(all(t, l)), (&trimmer{Log: l}).number("SELECT count(*) FROM names"); records != 10 || rows != keptNames+1 {
		t.Errorf("%d records and %d names are left", records, rows)
	}
	if got, err := l.Names("flood"); err != nil || !slices.Equal(got, flood.Names[100:]) {
		t.Errorf("got %d names (%v), want the latest in order", len(got), err)
	}
	l.Forget("a", "flood")
	forgotten, _ := l.Names("flood")
	if quiet, _ := l.Names("quiet"); len(forgotten) != 0 || len(quiet) != 1 {
		t.Errorf("%d and %d names are left, want 0 and 1", len(forgotten), len(quiet))
	}
}

func TestFloodOfHostsIsBoundedAndSparesTheRecords(t *testing.T) {
	t.Parallel()
	l, now := openLog(t, newPath(t)), time.Now()
	must(t, add(l, many(10, now)))
	exec(t, l.db, fmt.Sprintf(`WITH RECURSIVE n(i) AS (VALUES (0) UNION ALL SELECT i + 1 FROM n WHERE i < 8000)
		INSERT INTO usage SELECT %d - i / 100 * 10, 'a', format('%%0200d', i), 1, 1 FROM n`, now.Unix()))
	must(t, l.Trim(t.Context(), year, mib, now))
	db := trimmer{Log: l}
	if records, used := len(all(t, l)), db.used(); records != 10 || used > mib || db.number("SELECT max(time) FROM usage") != now.Unix() {
		t.Errorf("%d records are left in %d bytes, or the latest usage is gone", records, used)
	}
}

func TestFullDiskLeavesAGap(t *testing.T) {
	l := openLog(t, newPath(t))
	free := fillDisk(t, l.db)
	wantError(t, add(l, many(100, time.Now())), "free space")
	wantError(t, add(l, many(200, time.Now())), "free space")
	free()
	must(t, errors.Join(add(l, many(1, time.Now())), add(l, many(1, time.Now()))))
	if got := all(t, l); len(got) != 3 || got[0].Kind != record.Gap || got[0].Count != 300 || got[0].SandboxID != "a" {
		t.Errorf("the log holds %+v, want a gap of 300 and two records", got)
	}
}

func TestDamagedLog(t *testing.T) {
	path := newPath(t)
	junk := bytes.Repeat([]byte{0xff}, 4096)
	must(t, os.WriteFile(path, junk, 0o600))
	l := openLog(t, path)
	must(t, errors.Join(add(l, many(1, time.Now())), l.Close()))
	if kept, _ := os.ReadFile(path + ".damaged"); !bytes.Equal(kept, junk) {
		t.Error("the damaged log was not set aside")
	}

	file, err := os.ReadFile(path)
	must(t, err)
	copy(file[4096:], junk)
	must(t, os.WriteFile(path, file, 0o600))
	_, err = openLog(t, path).Records(Filter{Limit: 1})
	wantError(t, err, path, "move the file away")
}

func TestNewerLogIsRefusedAndKept(t *testing.T) {
	path := newPath(t)
	l := openLog(t, path)
	exec(t, l.db, "PRAGMA user_version = 99")
	must(t, l.Close())
	_, err := OpenLog(path)
	wantError(t, err, "newer")
	if _, err := os.Stat(path + ".damaged"); err == nil {
		t.Error("it was taken for a damaged one")
	}
}

func TestTrafficSumsTheBusiestHostsAndThenTheRest(t *testing.T) {
	l, e := openLog(t, newPath(t)), Entry{SandboxID: "a"}
	for i := range int64(chartHosts + 2) {
		e.Usage = append(e.Usage, record.Usage{Host: fmt.Sprint("h", i+1), Up: 1, Down: i + 1})
	}
	must(t, errors.Join(add(l, e), add(l, e), add(l, Entry{SandboxID: "b", Usage: []record.Usage{{Host: "h1", Down: 100}}})))
	sums := func(id string, now time.Time) (got string) {
		traffic, err := l.Traffic(id, 15*time.Minute, now)
		must(t, err)
		for _, s := range traffic.Series {
			var up, down int64
			for i := range chartSteps {
				up, down = up+s.Up[i], down+s.Down[i]
			}
			got += fmt.Sprintf("%s=%d/%d ", s.Host, up, down)
		}
		return got
	}
	now := time.Now()
	for _, c := range [][2]string{
		{sums("a", now), "h10=2/20 h9=2/18 h8=2/16 h7=2/14 h6=2/12 h5=2/10 h4=2/8 h3=2/6 =4/6 "},
		{sums("", now), "h1=2/102 h10=2/20 h9=2/18 h8=2/16 h7=2/14 h6=2/12 h5=2/10 h4=2/8 =4/10 "},
		{sums("", now.Add(time.Hour)), ""},
		{sums("", now.Add(-time.Hour)), ""},
	} {
		if c[0] != c[1] {
			t.Errorf("got %q, want %q", c[0], c[1])
		}
	}
	must(t, l.Trim(t.Context(), year, 100*mib, now.Add(UsageKept+time.Minute)))
	if got := sums("", now); got != "" {
		t.Errorf("after a day it still has %q", got)
	}
}

func TestTrimmedRecordsLeaveAGapOnlyForWhoeverMissesThem(t *testing.T) {
	l, now := openLog(t, newPath(t)), time.Now()
	other := many(1, now.Add(-5*time.Hour))
	other.SandboxID = "gone"
	must(t, errors.Join(add(l, many(2, now.Add(-5*time.Hour))), add(l, other), add(l, many(2, now.Add(-3*time.Hour))), add(l, many(1, now))))
	must(t, errors.Join(l.Trim(t.Context(), 4*time.Hour, 100*mib, now), l.Trim(t.Context(), time.Hour, 100*mib, now)))
	gap := wantLog(t, l, "trimmed ok")[0]
	if gap.Count != 4 || !covers(gap, now.Add(-5*time.Hour)) || !covers(gap, now.Add(-3*time.Hour)) {
		t.Errorf("the gap is %+v", gap)
	}
	for _, c := range []struct {
		Filter
		want int
	}{
		{Filter{After: 4}, 1}, {Filter{After: 5}, 0}, {Filter{Host: "x", Verdict: record.Allow}, 1},
		{Filter{Since: now.Add(-4 * time.Hour)}, 1}, {Filter{Since: now.Add(-2 * time.Hour)}, 0},
	} {
		if gaps, err := l.Gaps(c.Filter); err != nil || len(gaps) != c.want {
			t.Errorf("%+v has the gaps %+v (%v)", c.Filter, gaps, err)
		}
	}
}

func TestBytesAreCountedWhenTheyMoved(t *testing.T) {
	l, now := openLog(t, newPath(t)), time.Now()
	then := now.Add(-10 * time.Minute)
	must(t, add(l, Entry{Usage: []record.Usage{{Host: "h", Up: 1, Time: then}}}))
	traffic, err := l.Traffic("", 15*time.Minute, now)
	must(t, err)
	if step := int(then.Sub(traffic.Start) / UsageStep); slices.Index(traffic.Series[0].Up, 1) != step {
		t.Errorf("the bytes are %v, want them in step %d", traffic.Series[0].Up, step)
	}
}

func TestAbsurdCountsOfBytesFailNoWriteAndNoChart(t *testing.T) {
	l, now := openLog(t, newPath(t)), time.Now()
	huge := record.Usage{Host: "h", Up: 1 << 62, Down: 1 << 62, Time: now}
	for _, id := range []string{"a", "b"} {
		must(t, add(l, Entry{SandboxID: id, Usage: []record.Usage{huge, huge, huge}}))
	}
	if traffic, err := l.Traffic("", time.Hour, now); err != nil || slices.Max(traffic.Series[0].Up) != math.MaxInt64 {
		t.Errorf("the traffic is %+v (%v)", traffic, err)
	}
}

// The old record comes to match while the reader waits, so a second look would find it.
func TestWaitingReaderLooksAtEachRecordOnce(t *testing.T) {
	l, f := openLog(t, newPath(t)), Filter{Host: "wanted", OldestFirst: true, Limit: 10}
	must(t, add(l, many(3, time.Now())))
	over, cancel := context.WithCancel(t.Context())
	cancel()
	if records, next, err := l.AwaitRecords(over, f); len(records) != 0 || next != 3 || err != nil {
		t.Errorf("it returns %+v and goes on after %d (%v), want 3", records, next, err)
	}
	records, next, err := l.AwaitRecords(onWait{t.Context(), sync.OnceFunc(func() {
		exec(t, l.db, "UPDATE records SET host = 'wanted'")
		must(t, add(l, Entry{Records: []record.Record{{Host: "wanted"}, {Host: "other"}}}))
	})}, f)
	if err != nil || len(records) != 1 || records[0].ID != 4 || next != 5 {
		t.Errorf("it returns %+v and goes on after %d (%v), want only 4, and 5", records, next, err)
	}
	f.Limit = 2
	if _, next, _ := l.AwaitRecords(over, f); next != 2 {
		t.Errorf("after a full page it goes on after %d, want 2", next)
	}
}

// onWait calls do whenever somebody waits for the context.
type onWait struct {
	context.Context
	do func()
}

func (c onWait) Done() <-chan struct{} {
	c.do()
	return c.Context.Done()
}
