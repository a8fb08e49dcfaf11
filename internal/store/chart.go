package store

import (
	"context"
	"database/sql"
	"slices"
	"time"

	"sallyport/api"
	"sallyport/internal/record"
)

const (
	// maxChartSteps is about how many steps a chart has at most. It divides a day into quarters of an hour.
	maxChartSteps = 96
	minChartSteps = 12
	// maxUsageChart is the longest period that is drawn from the table usage, which has no summaries.
	maxUsageChart = time.Hour
)

// Chart gives a measure of the traffic that f selects over time, whatever its ids.
// A period without a start or an end takes them from the records.
func (l *Log) Chart(ctx context.Context, f Filter, of api.Measure, now time.Time) (chart api.LogChart, err error) {
	f.Limit = chartHosts
	err = l.viewInTurn(ctx, f, func(v *view) error {
		from, to, err := v.chartPeriod(now)
		if err != nil {
			return err
		}
		if v.usageServes(of, from, to, now) {
			if chart, err = v.chartOfUsage(of, from, to); err != nil || len(chart.Series) > 0 {
				return err
			}
		}
		chart, err = v.chartOfRecords(of, from, to)
		return err
	})
	return chart, err
}

func (v *view) chartPeriod(now time.Time) (from, to int64, err error) {
	from, to = v.period()
	if v.Until.IsZero() {
		to = now.UnixMilli() + 1
	}
	if !v.Since.IsZero() {
		return from, max(to, from+1), nil
	}
	const quarters = " FROM summaries WHERE width = :width AND sandbox_id = :sandbox)"
	_, err = collect(v, func(rows *sql.Rows, _ *struct{}) error { return rows.Scan(&from, &to) }, `
		SELECT coalesce(min(max(time, 0)), :to), iif(:ends AND :sandbox NOT IN (SELECT sandbox_id FROM sources), coalesce(max(time) + 60000, :to), :to) FROM (
			SELECT (SELECT min(start)`+quarters+` AS time UNION ALL SELECT (SELECT max(start) + :width - 60000`+quarters+`
			UNION ALL SELECT time FROM records WHERE id > :through`+v.sandboxSQL()+`)`,
		sql.Named("width", widths[1]), sql.Named("to", to), sql.Named("ends", v.Until.IsZero() && v.SandboxID != ""))
	return max(min(from, to-15*minute), 0), max(to, 1), err
}

// usageServes reports whether the table usage can follow the filter: it knows only sandboxes, hosts and bytes.
func (v *view) usageServes(of api.Measure, from, to int64, now time.Time) bool {
	return (of == api.MeasureSent || of == api.MeasureReceived) && record.ParseHostSearch(v.Host).Port == 0 &&
		v.Verdict != record.Deny && v.hasKind(record.Connection) && v.hasKind(record.Request) &&
		!v.Since.IsZero() && to-from <= (maxUsageChart+UsageStep).Milliseconds() && from >= now.Add(-UsageKept).UnixMilli()
}

func (v *view) chartOfUsage(of api.Measure, from, to int64) (api.LogChart, error) {
	traffic := `SELECT time * 1000 AS time, host, up, down, 0 AS open_up, 0 AS open_down FROM usage
		WHERE usage.time > (:since - :unit) / 1000 AND usage.time <= (:to - 1) / 1000` + v.sandboxSQL() + when(v.Host != "", "instr(host, :text)")
	args := []any{sql.Named("unit", UsageStep.Milliseconds()), sql.Named("to", to)}
	hosts, err := collect(v, scanValue[string], "SELECT host FROM ("+traffic+") GROUP BY host ORDER BY "+measureSQL[of]+" DESC, host LIMIT :limit", args...)
	if err != nil {
		return api.LogChart{}, err
	}
	chart := newChart(from, to, UsageStep.Milliseconds())
	chart.AsMoved = true
	return chart, v.draw(&chart, of, hosts, traffic, args)
}

func (v *view) chartOfRecords(of api.Measure, from, to int64) (api.LogChart, error) {
	level := 0 // the widest buckets that still give a fine chart
	for level+1 < len(widths) && (to-from)/widths[level+1] >= minChartSteps {
		level++
	}
	totals, err := v.hostTotals(of)
	if err != nil {
		return api.LogChart{}, err
	}
	var hosts []string
	for _, t := range totals.Hosts {
		hosts = append(hosts, t.Host)
	}
	// An end that the filter does not set must not cut a minute, whose records only the filter would tell apart.
	since, until := v.period()
	traffic, args, err := v.trafficSQL(level, max(since, from-from%minute), min(until, to+minute-to%minute))
	if err != nil {
		return api.LogChart{}, err
	}
	chart := newChart(from, to, widths[level])
	return chart, v.draw(&chart, of, hosts, traffic, args)
}

// newChart covers a period with steps that are whole multiples of unit.
func newChart(from, to, unit int64) api.LogChart {
	step := max(((to-from)/unit+maxChartSteps-1)/maxChartSteps, 1) * unit
	start := from - from%step
	return api.LogChart{Start: time.UnixMilli(start).UTC(), StepSeconds: step / 1000, Steps: int((to - start + step - 1) / step)}
}

// draw fills chart with a series for each of hosts that has something to show, and one for all others.
// A connection that is open from before the chart counts in its first step.
func (v *view) draw(chart *api.LogChart, of api.Measure, hosts []string, traffic string, args []any) error {
	type cell struct {
		host        string
		step, value int64
	}
	cells, err := collect(v, func(rows *sql.Rows, c *cell) error { return rows.Scan(&c.host, &c.step, &c.value) }, `
		SELECT iif(host IN (SELECT value FROM json_each(:hosts)), host, ''), min(max((time - :start) / :step, 0), :steps - 1),
			CAST(`+measureSQL[of]+` AS INTEGER) AS value FROM (`+traffic+`) GROUP BY 1, 2 HAVING value != 0`,
		append(args, sql.Named("hosts", jsonList(hosts)), sql.Named("start", chart.Start.UnixMilli()),
			sql.Named("step", chart.StepSeconds*1000), sql.Named("steps", chart.Steps))...)
	values := map[string][]int64{}
	for _, c := range cells {
		if values[c.host] == nil {
			values[c.host] = make([]int64, chart.Steps)
		}
		values[c.host][c.step] = c.value
	}
	chart.Series = []api.ChartSeries{}
	for _, host := range append(slices.DeleteFunc(hosts, func(host string) bool { return host == "" }), "") {
		if values[host] != nil {
			chart.Series = append(chart.Series, api.ChartSeries{Host: host, Values: values[host]})
		}
	}
	return err
}
