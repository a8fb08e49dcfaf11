//go:build linux

package fleet

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/chromedp/chromedp"

	"sallyport/api"
	"sallyport/bench/tally"
	"sallyport/client"
	"sallyport/e2e/lab"
	"sallyport/e2e/lab/browser"
	"sallyport/internal/allowlist"
	"sallyport/internal/record"
)

// recordsPerSecond is the traffic of a busy fleet, each record from another sandbox.
const recordsPerSecond = 200

func millisecondsSince(t time.Time) float64 { return time.Since(t).Seconds() * 1000 }

// ask has some sandbox's proxy hold a question about a new host, and returns that.
func (r *rig) ask() string {
	target, err := allowlist.ParseTarget(lab.Unique("asked")+".test", 443)
	lab.Check(r, err)
	go r.cluster.sidecarOf(id(rand.N(r.count))).Proxy.Gate.AdmitLookup(target, "SRV")
	return target.Name()
}

func (r *rig) whileBusy(work func()) {
	ctx, stop := context.WithCancel(r.Context())
	defer stop()
	go func() {
		for tick := time.Tick(time.Second / recordsPerSecond); ctx.Err() == nil; <-tick {
			r.cluster.sidecarOf(id(rand.N(r.count))).Proxy.Gate.Record(record.Record{
				Time: time.Now(), Kind: record.Connection, Host: "busy.test", Port: 443, Protocol: "tls", Verdict: record.Allow, Reason: "allow_rule",
			})
		}
	}()
	work()
}

// prompts times the way from a proxy to the page's websocket, and returns the 95th percentile in a busy fleet.
func (r *rig) prompts() (milliseconds float64) {
	const samples = 60
	socket, err := r.admin.Watch(r.Context())
	lab.Check(r, err)
	defer socket.Close()
	prompts := make(chan api.Prompt, samples)
	go func() {
		defer close(prompts)
		for event, err := socket.Next(); err == nil; event, err = socket.Next() {
			if p, ok := event.Body.(api.Prompt); ok {
				prompts <- p
			}
		}
	}()
	once := func() float64 {
		began, host := time.Now(), r.ask()
		for p := range prompts {
			if p.Host == host {
				defer func() { lab.Check(r, r.admin.Answer(r.Context(), p.ID, *client.Decide(false))) }()
				return millisecondsSince(began)
			}
		}
		r.Fatal("the websocket has closed")
		return 0
	}
	once() // it comes after the list of sandboxes
	measure := func(when string) {
		var s tally.Sample
		cores := r.coresDuring(r.home.DaemonPID(r), func() {
			for range samples {
				time.Sleep(50*time.Millisecond + rand.N(50*time.Millisecond))
				s.Values = append(s.Values, once())
			}
		})
		slices.Sort(s.Values)
		milliseconds = s.Values[samples*95/100-1]
		fmt.Printf("  a prompt to the websocket, %s: median (range) %s ms, 95th percentile %s; %s%% of a core\n", when, s, tally.Round(milliseconds), tally.Round(100*cores))
	}
	measure("in a quiet fleet")
	r.whileBusy(func() { measure(fmt.Sprintf("beside %d records a second", recordsPerSecond)) })
	return milliseconds
}

// page uses the real page in a busy fleet. It times each step by the page's own clock.
func (r *rig) page() {
	r.whileBusy(func() {
		p := browser.Open(r, r.home)
		fmt.Printf("  the page: connected within %s ms of its loading", tally.Round(browser.Eval[float64](p, "performance.now()")))
		p.Await(`new MutationObserver(() => {
			for (const [host] of document.getElementById("view").textContent.matchAll(/asked[^.]*\.test/g)) (window.shown ??= {})[host] ??= Date.now();
		}).observe(document.getElementById("view"), {subtree: true, childList: true}) ?? true`)
		p.Await(`import(new URL("store.js", document.querySelector("script[type=module]").src)).then((store) => {
			window.heard = {};
			store.subscribe((event) => { if (event.type === "prompt") heard[event.host] ??= performance.timeOrigin + window.event.timeStamp; });
		})`)
		p.Await("window.heard")
		var whole, own tally.Sample
		for range 20 {
			time.Sleep(200*time.Millisecond + rand.N(100*time.Millisecond))
			began, host := time.Now(), r.ask()
			p.Await("window.shown?.[%q]", host)
			whole.Values = append(whole.Values, browser.Eval[float64](p, "shown[%q]", host)-float64(began.UnixMilli()))
			own.Values = append(own.Values, browser.Eval[float64](p, "shown[%q] - heard[%[1]q]", host))
		}
		slices.Sort(whole.Values)
		slices.Sort(own.Values)
		fmt.Printf(", and shows a prompt in %s ms, of which %s are after its event\n", whole, own)

		for _, view := range [][2]string{{"traffic", "busy.test"}, {"reports", "box"}, {"sandboxes", "box"}} {
			began := time.Now()
			p.Click(fmt.Sprintf(`.bar nav a[href="#/%s"]`, view[0]), "")
			p.AwaitText(fmt.Sprintf("[data-view=%s]", view[0]), view[1])
			opened := millisecondsSince(began)
			p.Await(`(window.stall = 0, window.beat = performance.now(), window.pulse ??= setInterval(() => {
				stall = Math.max(stall, performance.now() - beat);
				beat = performance.now();
			}))`)
			time.Sleep(2 * time.Second)
			fmt.Printf("  the page: %s opens in %s ms, and stalls for at most %s\n", view[0], tally.Round(opened), tally.Round(browser.Eval[float64](p, "stall")))
		}
		last := id(r.count - 1)
		p.Click(`input[aria-label="Find a sandbox"]`, "")
		p.Press(last)
		p.Click(fmt.Sprintf(".picker [data-id=%s]", last), "")
		p.AwaitText(".sandboxes .name", last)
		p.Screenshot("fleet")
		p.Do(chromedp.Navigate("about:blank"))
	})
}
