package bench

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"sallyport/bench/tally"
	"sallyport/e2e/lab"
	"sallyport/internal/home"
	"sallyport/internal/record"
	"sallyport/internal/store"
)

const logSpan = 29 * 24 * time.Hour

// ordinary is a connection to one of a hundred hosts, of which a tenth are refused.
func ordinary(random *rand.Rand) record.Record {
	r := record.Record{Kind: record.Connection, Host: fmt.Sprintf("host%d.example.test", random.IntN(100)), Port: 443, Verdict: record.Deny, Reason: "rule"}
	if random.IntN(10) > 0 {
		r.Verdict, r.BytesUp, r.BytesDown = record.Allow, 2000, 50_000
	}
	return r
}

// flooding is a refused lookup of a new name.
func flooding(random *rand.Rand) record.Record {
	return record.Record{Kind: record.Lookup, Host: fmt.Sprintf("n%x.flood.test", random.Int64()), Verdict: record.Deny, Reason: "not_listed"}
}

// homeWithRecords fills a log as ten sandboxes would have, over the last span of time.
func homeWithRecords(b *testing.B, count int, span time.Duration, next func(*rand.Rand) record.Record) *lab.Home {
	h, random, began := lab.NewHome(b, lab.Set("launcher.log_max_size", "4g")), rand.New(rand.NewPCG(1, 2)), time.Now()
	log, err := store.OpenLog(home.Dir(h.Dir).Log())
	lab.Check(b, err)
	const batch = 100
	for made := 0; made < count; made += batch {
		entry := store.Entry{SandboxID: fmt.Sprint("box", made/batch%10)}
		for i := range batch {
			r := next(random)
			r.Time = began.Add(-span / time.Duration(count) * time.Duration(count-made-i))
			entry.Records = append(entry.Records, r)
		}
		stored := make(chan error, 1)
		log.Append(entry, func(err error) { stored <- err })
		lab.Check(b, <-stored)
	}
	lab.Check(b, log.Close())
	file, err := os.Stat(home.Dir(h.Dir).Log())
	lab.Check(b, err)
	fmt.Printf("%d records were written at %.0f a second, and take %d MB\n", count, float64(count)/time.Since(began).Seconds(), file.Size()/1e6)
	lab.Give(b, h.Dir)
	return h
}

func BenchmarkLog(b *testing.B) {
	run := compare(b, "First page of the log", "ms")
	small, large := homeWithRecords(b, 1000, logSpan, ordinary), homeWithRecords(b, 1_000_000, logSpan, ordinary)
	page := func(name string, h *lab.Home) tally.Contender {
		d := newDaemon(b, h)
		return timed(name, 10, func() { d.call(http.MethodGet, "/v1/log?limit=100", "", nil) })
	}
	command := func(name string, h *lab.Home) tally.Contender {
		return timed(name, 3, func() { h.Run(b, "log", "-n", "100").OK() })
	}
	s := run(page("the UI's, of a million", large), page("the UI's, of a thousand", small), command("launcher log, of a million", large), command("launcher log, of a thousand", small))
	s[1].Name, s[3].Name = "a thousand", "a thousand"
	lab.Check(b, tally.Report(tally.AtMost("The UI's first page of a million records", 2, s[0], s[1]), tally.AtMost("launcher log of a million records", 2, s[2], s[3])))

	views := func(name string, h *lab.Home) tally.Contender { return slowestView(b, name, h, "") }
	tenth := homeWithRecords(b, 100_000, logSpan, ordinary)
	s, err := tally.Compare("The slowest view of the log", "ms", views("a million", large), views("100,000", tenth), views("a thousand", small))
	lab.Check(b, err)
	lab.Check(b, tally.Report(tally.AtMost("The slowest view of a million records", 2, s[0], s[1])))
}

// BenchmarkLogFlood has no target: it gives the cost of the cases in which views grow with the log.
func BenchmarkLogFlood(b *testing.B) {
	run := compare(b, "The slowest view of the log after a flood", "ms")
	refused := homeWithRecords(b, 100_000, 10*time.Minute, flooding)
	reached := homeWithRecords(b, 100_000, 10*time.Minute, func(random *rand.Rand) record.Record {
		r := flooding(random)
		r.Kind, r.Verdict, r.Port, r.BytesUp = record.Connection, record.Allow, 443, 2000
		return r
	})
	run(slowestView(b, "100,000 names, no search", refused, "host="), slowestView(b, "100,000 names", refused, ""),
		slowestView(b, "100,000 hosts with bytes", reached, ""))
}

// allViews returns every request of the Traffic page, for each mix of its filters.
func allViews() []string {
	ago := func(d time.Duration) string { return time.Now().Add(-d).UTC().Format(time.RFC3339) }
	views := []string{"/v1/log?", "/v1/log/totals?", "/v1/log/chart?"}
	for _, choices := range [][]string{
		{"", "&sandbox=box3"},
		{"", "&host=host42", "&host=nowhere", "&host=example.test:443"},
		{"", "&verdict=deny"},
		{"", "&since=" + ago(time.Hour), "&since=" + ago(24*time.Hour), "&since=" + ago(7*24*time.Hour), "&since=" + ago(500*time.Hour) + "&until=" + ago(100*time.Hour)},
	} {
		var longer []string
		for _, view := range views {
			for _, choice := range choices {
				longer = append(longer, view+choice)
			}
		}
		views = longer
	}
	return append(views, "/v1/log/sandboxes", "/v1/log?kind=gap", "/v1/log?kind=prompt,answer", "/v1/log?host=host42&before=500")
}

// slowestView tries all views whose address lacks the text except, and times the slowest.
func slowestView(b *testing.B, name string, h *lab.Home, except string) tally.Contender {
	d, slowest, took := newDaemon(b, h), "", []float64{0}
	once := func(view string) float64 {
		began := time.Now()
		d.call(http.MethodGet, view, "", nil)
		return since(began)
	}
	for _, view := range allViews() {
		if except != "" && strings.Contains(view, except) {
			continue
		}
		ms := once(view)
		if ms > slices.Max(took) { // perhaps only by chance
			if ms = min(ms, once(view)); ms > slices.Max(took) {
				slowest = view
			}
		}
		took = append(took, ms)
	}
	fmt.Printf("%s: the median view takes %.1f ms, and the slowest is %s\n", name, tally.Sample{Values: slices.Sorted(slices.Values(took))}.Median(), slowest)
	return measured(name, func() float64 { return once(slowest) })
}
