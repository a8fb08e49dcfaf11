// Package bench measures the launcher and real sandboxes in the lab; bench/proxies
// measures the proxy alone. Run both with `make bench`.
package bench

import (
	"bytes"
	"context"
	"encoding/json"
	"flag"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"sallyport/bench/tally"
	"sallyport/e2e/lab"
	"sallyport/e2e/lab/python"
)

func TestMain(m *testing.M) {
	flag.Parse()
	if flag.Lookup("test.bench").Value.String() != "" {
		os.Exit(python.Main(m, pythonSet))
	}
}

// compare skips the benchmark unless it is wanted, and otherwise returns how to run it.
func compare(b *testing.B, work, unit string) func(...tally.Contender) []tally.Sample {
	if !tally.Wanted(work) {
		b.SkipNow()
	}
	return func(contenders ...tally.Contender) []tally.Sample {
		samples, err := tally.Compare(work, unit, contenders...)
		lab.Check(b, err)
		return samples
	}
}

// measured is a contender whose failures end the benchmark.
func measured(name string, run func() float64) tally.Contender {
	return tally.Contender{Name: name, Run: func() (float64, error) { return run(), nil }}
}

// timed measures the mean milliseconds of so many runs.
func timed(name string, times int, run func()) tally.Contender {
	return measured(name, func() float64 {
		began := time.Now()
		for range times {
			run()
		}
		return since(began) / float64(times)
	})
}

func since(t time.Time) float64 { return time.Since(t).Seconds() * 1000 }

// daemon calls a home's daemon on its socket.
type daemon struct {
	b *testing.B
	*http.Client
	url, key string
}

func newDaemon(b *testing.B, home *lab.Home) daemon {
	home.Run(b, "ls").OK()
	return daemon{b: b, url: "http://localhost", Client: &http.Client{Transport: &http.Transport{DialContext: func(context.Context, string, string) (net.Conn, error) {
		return net.Dial("unix", filepath.Join(home.Dir, "launcher.sock"))
	}}}}
}

// asClient calls the same daemon over TCP, with a client's key.
func (d daemon) asClient(key string) daemon {
	var about struct {
		URL string `json:"client_url"`
	}
	d.call(http.MethodGet, "/local/daemon", "", &about)
	return daemon{b: d.b, Client: &http.Client{Transport: &http.Transport{}}, url: strings.TrimSuffix(about.URL, "/"), key: key}
}

func (d daemon) call(method, path, body string, result any) {
	d.b.Helper()
	request, err := http.NewRequest(method, d.url+path, bytes.NewBufferString(body))
	lab.Check(d.b, err)
	if d.key != "" {
		request.Header.Set("Authorization", "Bearer "+d.key)
	}
	reply, err := d.Do(request)
	lab.Check(d.b, err)
	defer reply.Body.Close()
	text, err := io.ReadAll(reply.Body)
	if err != nil || reply.StatusCode/100 != 2 {
		d.b.Fatalf("%s %s: %s %s %v", method, path, reply.Status, text, err)
	} else if result != nil {
		lab.Check(d.b, json.Unmarshal(text, result))
	}
}

func resident(b *testing.B, pid int) (mib float64) {
	kib, err := tally.Resident(pid)
	lab.Check(b, err)
	return kib / 1024
}
