package page

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"sallyport/api"
	"sallyport/e2e/lab"
	"sallyport/e2e/lab/browser"
	"sallyport/internal/home"
	"sallyport/internal/record"
	"sallyport/internal/store"
)

const (
	longHost    = "a-very-long-name-of-a-storage-bucket.that-differs-only-at-its-end.example."
	longSandbox = "a-long-name-of-a-sandbox-that-differs-only-at-its-end-"
)

// homeWithHistory has the log of sandboxes that are gone. "old" ran three days ago, and "busy" fills the first pages.
func homeWithHistory(t *testing.T, options ...lab.Option) (h *lab.Home, then time.Time) {
	h, now := lab.NewHome(t, options...), time.Now()
	log, err := store.OpenLog(home.Dir(h.Dir).Log())
	lab.Check(t, err)
	add := func(sandbox string, records ...record.Record) {
		log.Append(store.Entry{SandboxID: sandbox, Records: records}, func(error) {})
	}
	moved := func(at time.Time, host string, port uint16, up, down int64) record.Record {
		return record.Record{Time: at, Kind: record.Connection, Protocol: "tls", Host: host, Port: port, Verdict: record.Allow, Reason: "allow_rule", BytesUp: up, BytesDown: down}
	}
	then = now.Add(-72 * time.Hour)
	for i := range 10 {
		add("old", moved(then.Add(time.Duration(i)*time.Minute), fmt.Sprintf("mirror%d.test", i), 443, 900, 1e6))
	}
	add("old", moved(then, "drop.test", 80, 150_000, 200), moved(then, "drop.test", 443, 1000, 200), record.SidecarLost.Between(then, then.Add(time.Minute)),
		record.Record{Time: then.Add(time.Hour), Kind: record.Removal, Verdict: record.Allow, Reason: "idle", By: "the launcher"})
	lasting := moved(then.Add(-48*time.Hour), "patient.test", 443, 70_000, 100)
	lasting.DurationMS = (2 * time.Hour).Milliseconds()
	add("patient", lasting)
	for i := range 1200 {
		add("busy", moved(now.Add(time.Duration(i-1200)*time.Minute), fmt.Sprintf("cdn%d.test", i*i%11), 443, int64(i%97*100), 40_000))
	}
	flagged := moved(now, longHost+"one", 443, 300, 100)
	flagged.Kind, flagged.Method, flagged.Path, flagged.Flagged = record.Request, "POST", "/collect", true
	add(longSandbox+"1", flagged)
	add(longSandbox+"2", record.Record{Time: now, Kind: record.Lookup, Protocol: "A", Host: longHost + "two", Verdict: record.Deny, Reason: "not_listed"})
	lab.Check(t, log.Close())
	lab.Give(t, h.Dir)
	return h, then
}

func visit(p *browser.Page, hash string) { browser.Eval[string](p, "location.hash = %q", hash) }

// choose sets a field as a person's choice would. A select's menu is no part of the page, so it cannot be clicked.
func choose(p *browser.Page, selector, value string) {
	p.Await(`(e => (e.value = %q, e.value === %[1]q && e.dispatchEvent(new Event("change"))))(document.querySelector(%q))`, value, selector)
}

func totalsOf(t *testing.T, h *lab.Home, args ...string) (totals api.LogTotals) {
	t.Helper()
	lab.Check(t, json.Unmarshal([]byte(h.Run(t, append([]string{"log", "--totals", "--json"}, args...)...).OK().Stdout), &totals))
	return totals
}

// awaitTotals waits until the page has, in order and to the byte, what launcher log gives for args.
func awaitTotals(t *testing.T, p *browser.Page, h *lab.Home, args ...string) {
	t.Helper()
	var want []string
	for _, total := range totalsOf(t, h, args...).Hosts {
		want = append(want, fmt.Sprint(total.Host, " ", total.BytesUp, total.BytesDown, total.Connections, total.Refusals))
	}
	if len(want) == 0 {
		t.Fatalf("%v selects nothing", args)
	}
	p.Await(`[...document.querySelectorAll("#totals tbody tr")].map(tr =>
		[tr.dataset.host, ...[...tr.querySelectorAll("td")].map(td => td.title.replace(/\D/g, ""))].join(" ")).join() === %q`, strings.Join(want, ","))
}

func awaitRows(p *browser.Page, n int) {
	p.Await(`document.querySelectorAll("#log tbody tr").length === %d`, n)
}

func TestTrafficOfRemovedSandboxes(t *testing.T) {
	t.Parallel()
	h, then := homeWithHistory(t)
	page := browser.Open(t, h)
	step := func(name, hash string, run func(*testing.T, *browser.Page)) {
		t.Run(name, func(t *testing.T) {
			visit(page.For(t), hash)
			run(t, page.For(t))
		})
	}

	step("a small upload is first among large downloads", "#/traffic", func(t *testing.T, p *browser.Page) {
		awaitTotals(t, p, h, "--since", "24h")
		choose(p, `[aria-label="Sandbox"]`, "old")
		p.Click(".records .note a", "any time")
		awaitTotals(t, p, h, "old")
		p.AwaitText("#totals tbody tr:first-child", "drop.test")
		p.AwaitText(".hosts .problem", "may be missing")
		p.AwaitText(".caption", "Sent per")
		p.CheckLayout("traffic-old")
		p.Click("#totals button", "Received")
		awaitTotals(t, p, h, "old", "--sort", "received")
		p.AwaitText(".caption", "Received per")
	})

	step("the address holds the view", "#/traffic/old?period=all", func(t *testing.T, p *browser.Page) {
		p.Click(".filters .host", "")
		p.Press("drop.test:80")
		for range 2 {
			awaitRows(p, 1)
			awaitTotals(t, p, h, "old", "--host", "drop.test:80")
			p.Await(`(bars => bars.length === 1 && /^drop.test.*150 kB/.test(bars[0].textContent))(document.querySelectorAll(".plot rect"))`)
			p.Await(`document.querySelector(".filters .host").value === "drop.test:80"`)
			p.Do(chromedp.Reload())
		}
		browser.Eval[bool](p, "history.back(), true")
		awaitRows(p, 14)
		choose(p, `[aria-label="Sandbox"]`, "busy")
		p.Click(".records footer button", "Older")
		p.Do(chromedp.Reload())
		p.AwaitText(".records footer button:enabled", "Newer")
		visit(p, "#/traffic/old?period=all")
		awaitRows(p, 14)
	})

	step("a period has two ends", "#/traffic/old", func(t *testing.T, p *browser.Page) {
		const minute = "2006-01-02T15:04"
		since, until := then.Add(3*time.Minute).Format(minute), then.Add(6*time.Minute).Format(minute)
		choose(p, `[aria-label="Period"]`, "range")
		p.AwaitText(".range", "From")
		choose(p, `[name="since"]`, since)
		choose(p, `[name="until"]`, until)
		awaitRows(p, 3)
		awaitTotals(t, p, h, "old", "--since", since, "--until", until)
		p.CheckLayout("traffic-range")
	})

	since := then.Add(-47 * time.Hour).UTC().Format(time.RFC3339)
	step("an upload in a connection from before the period is told of", "#/traffic/patient?since="+since, func(t *testing.T, p *browser.Page) {
		h.Run(t, "log", "patient", "--totals", "--since", since).OK().WantText("one sent 70kB to patient.test")
		if later := h.Run(t, "log", "patient", "--totals", "--since", "72h").OK(); later.Stderr != "" {
			t.Errorf("of a period after its end, the totals say %s", later.Stderr)
		}
		p.AwaitText(".earlier", "One sent 70 kB to patient.test")
		p.CheckLayout("traffic-earlier")
		p.Click(".earlier a", "Include them")
		awaitTotals(t, p, h, "patient")
		p.Await(`!document.querySelector(".earlier").innerText`)
	})

	step("records read well", "#/traffic/old?period=all", func(_ *testing.T, p *browser.Page) {
		p.AwaitText(`#log [data-host="drop.test"] .when`, then.Format("Jan 2"))
		p.AwaitText(`#log [data-kind="gap"]`, "Records may be missing")
		p.AwaitText(`#log [data-kind="removal"] .verdict`, "Removed")
		visit(p, "#/traffic")
		p.AwaitText(`#log [data-host$=".one"] .verdict`, "Flagged")
		p.AwaitText(`#totals [data-host$=".one"]`, "1 flagged")
		p.CheckLayout("traffic")
		for _, width := range []int64{320, 1024} {
			p.Resize(width, 900)
			p.Await(`[...document.querySelectorAll("#totals tbody th, #log .who, #log .where")].every(e => e.scrollWidth <= e.clientWidth)`)
			browser.Eval[bool](p, `document.querySelector(".records").scrollIntoView(), true`)
			p.Screenshot(fmt.Sprint("log-", width))
		}
	})

	step("a bad address is explained", "#/traffic?since=yesterday", func(_ *testing.T, p *browser.Page) {
		page.ExpectConsole("status of 400")
		p.AwaitText(".records .problem", "since must be a time")
		awaitRows(p, 0)
	})
}

func TestTLSBytesAreCountedAndSummed(t *testing.T) {
	t.Parallel()
	const sent, received = 150_000, 1_000_000
	mirror, drop, refused, h := lab.NewHost(t, "mirror"), lab.NewHost(t, "drop"), lab.NewHost(t, "refused"), lab.NewHome(t)
	s, p := h.NewSandbox(t, "--approval", "deny", "--allow", mirror.Name, "--allow", drop.Name), browser.Open(t, h)
	visit(p, "#/traffic/"+s.ID+"?period=15m")
	s.Sh(t, "%s -o /dev/null https://%s/bytes/%d && head -c %d /dev/zero | %[1]s --data-binary @- https://%[5]s/digest && ! %[1]s https://%[6]s/",
		curl, mirror, received, sent, drop, refused).OK()
	p.Await(`document.querySelector(".plot").textContent.includes(%q)`, drop.Name)
	h.Run(t, "rm", s.ID).OK()

	sums := map[string]api.HostTotal{}
	for line := range strings.Lines(h.Run(t, "log", s.ID, "--json", "--kind", "connection").OK().Stdout) {
		var r api.Record
		lab.Check(t, json.Unmarshal([]byte(line), &r))
		sums[r.Host] = api.HostTotal{Host: r.Host, BytesUp: r.BytesUp, BytesDown: r.BytesDown, Connections: 1}
	}
	hosts := totalsOf(t, h, s.ID).Hosts
	if len(hosts) != 3 || !slices.Equal(hosts[:2], []api.HostTotal{sums[drop.Name], sums[mirror.Name]}) || hosts[2].Refusals == 0 {
		t.Fatalf("the totals are %+v, and the records %+v", hosts, sums)
	}
	for payload, counted := range map[int64]int64{sent: hosts[0].BytesUp, received: hosts[1].BytesDown} {
		if most := payload + payload/100 + 8192; counted <= payload || counted > most {
			t.Errorf("%d bytes under TLS count as %d, want more, and at most %d", payload, counted, most)
		}
	}
	awaitTotals(t, p, h, s.ID)
	p.Await(`document.querySelector('[aria-label="Sandbox"]').selectedOptions[0].text === "%s (removed)"`, s.ID)
	h.Run(t, "log", "--totals").OK().WantText("SENT", drop.Name, "(all)")
}
