package bench

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"sallyport/bench/tally"
	"sallyport/e2e/lab"
	"sallyport/internal/home"
	"sallyport/internal/record"
	"sallyport/internal/store"
)

// homeWithRecords fills a log as ten sandboxes would have, over the last day.
func homeWithRecords(b *testing.B, count int) *lab.Home {
	h := lab.NewHome(b, lab.Set("launcher.log_max_size", "4g"))
	log, err := store.OpenLog(home.Dir(h.Dir).Log())
	lab.Check(b, err)
	const batch = 100
	for made := 0; made < count; made += batch {
		entry := store.Entry{SandboxID: fmt.Sprint("box", made/batch%10)}
		when := time.Now().Add(-24 * time.Hour / time.Duration(count) * time.Duration(count-made))
		for i := range batch {
			entry.Records = append(entry.Records, record.Record{
				Time: when, SandboxID: entry.SandboxID, Kind: record.Connection, Host: fmt.Sprintf("host%d.example.test", i), Port: 443,
				Verdict: []string{record.Deny, record.Allow}[min(i%10, 1)], Reason: "rule", BytesUp: 2000, BytesDown: 50_000,
			})
		}
		stored := make(chan error, 1)
		log.Append(entry, func(err error) { stored <- err })
		lab.Check(b, <-stored)
	}
	lab.Check(b, log.Close())
	lab.Give(b, h.Dir)
	return h
}

func BenchmarkLog(b *testing.B) {
	run := compare(b, "First page of the log", "ms")
	small, large := homeWithRecords(b, 1000), homeWithRecords(b, 1_000_000)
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
}
