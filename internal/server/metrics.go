package server

import (
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"sallyport/api"
	"sallyport/internal/record"
	"sallyport/internal/store"
)

// No label holds a host or a sandbox's id: a sandbox could make any number of those.
var (
	sandboxesMetric = describe("sandboxes", "Sandboxes, by state.", "state")
	warmMetric      = describe("warm_sandboxes", "Sandboxes of the warm pool that are ready.")
	promptsMetric   = describe("prompts_pending", "Prompts that wait for an answer.")
	heldMetric      = describe("connections_held", "Connections held for an answer.")
	grantsMetric    = describe("grants", "Standing approvals and denials.")
	recordsMetric   = describe("records_total", "Connections, requests, lookups and events logged.", "kind", "verdict")
	bytesMetric     = describe("bytes_total", "Bytes relayed for sandboxes.", "direction")
	lostMetric      = describe("records_lost_total", "Records that could not be written to the log.")
)

func describe(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc("sallyport_"+name, help, labels, nil)
}

// Metrics returns the handler of that one route, which asks for no token.
func (s *Server) Metrics() http.Handler { return s.metrics() }

func (s *Server) metrics() handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(prometheus.CollectorFunc(s.collect), collectors.NewGoCollector(),
		collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	serve := promhttp.HandlerFor(registry, promhttp.HandlerOpts{})
	return func(w http.ResponseWriter, r *http.Request) error {
		serve.ServeHTTP(w, r)
		return nil
	}
}

func (s *Server) collect(out chan<- prometheus.Metric) {
	gauge := func(d *prometheus.Desc, n int, labels ...string) {
		out <- prometheus.MustNewConstMetric(d, prometheus.GaugeValue, float64(n), labels...)
	}
	counter := func(d *prometheus.Desc, n int64, labels ...string) {
		out <- prometheus.MustNewConstMetric(d, prometheus.CounterValue, float64(n), labels...)
	}
	counts := map[api.State]int{api.StateStarting: 0, api.StateRunning: 0, api.StateReconnecting: 0, api.StateStopped: 0}
	for _, sb := range s.Fleet.List() {
		counts[sb.Info().State]++
	}
	for state, n := range counts {
		gauge(sandboxesMetric, n, string(state))
	}
	gauge(warmMetric, s.Pool.Warm())
	prompts, held := s.Inbox.Prompts(), 0
	for _, p := range prompts {
		held += p.Waiting
	}
	gauge(promptsMetric, len(prompts))
	gauge(heldMetric, held)
	gauge(grantsMetric, len(s.Inbox.Grants()))

	totals := s.Fleet.Log.Totals()
	for _, kind := range record.Kinds {
		for _, verdict := range []string{record.Allow, record.Deny} {
			counter(recordsMetric, totals.Records[store.RecordClass{Kind: kind, Verdict: verdict}], string(kind), verdict)
		}
	}
	counter(bytesMetric, totals.BytesUp, "up")
	counter(bytesMetric, totals.BytesDown, "down")
	counter(lostMetric, totals.Lost)
}
