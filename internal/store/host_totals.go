package store

import (
	"context"
	"database/sql"
	"fmt"
	"strings"

	"sallyport/api"
)

// measureSQL gives each measure from the columns of view.trafficSQL.
var measureSQL = map[api.Measure]string{
	api.MeasureSent:        "total(up) + total(open_up)",
	api.MeasureReceived:    "total(down) + total(open_down)",
	api.MeasureConnections: "total(connections) + total(open)",
	api.MeasureRefusals:    "total(refusals)",
}

// HostTotals sums the traffic that f selects, whatever its ids, and lists the first Limit hosts by a measure.
func (l *Log) HostTotals(ctx context.Context, f Filter, by api.Measure) (totals api.LogTotals, err error) {
	err = l.viewInTurn(ctx, f, func(v *view) error {
		totals, err = v.hostTotals(by)
		return err
	})
	return totals, err
}

func (v *view) hostTotals(by api.Measure) (totals api.LogTotals, err error) {
	since, until := v.period()
	traffic, args, err := v.trafficSQL(len(widths)-1, since, until)
	if err != nil {
		return totals, err
	}
	// total and CAST cannot overflow, and are exact up to 9 PB.
	var sums []string
	for column := range strings.FieldsSeq("up down connections refusals flagged open open_up open_down") {
		sums = append(sums, fmt.Sprintf("CAST(total(%s) AS INTEGER) AS %[1]s", column))
	}
	figures := strings.Join(sums, ", ")
	rows, err := v.Query(`WITH hosts AS MATERIALIZED (
			SELECT host, `+measureSQL[by]+` AS measure, `+figures+` FROM (`+traffic+`) GROUP BY host
			HAVING total(up) OR total(down) OR total(connections) OR total(refusals) OR total(open))
		SELECT 'sum', count(host), '', `+figures+` FROM hosts UNION ALL
		SELECT 'unnamed', 0, '', `+figures+` FROM hosts WHERE host IS NULL UNION ALL
		SELECT * FROM (SELECT 'host', 0, host, up, down, connections, refusals, flagged, open, open_up, open_down
			FROM hosts WHERE host IS NOT NULL ORDER BY measure DESC, refusals DESC, host LIMIT :limit)`, args...)
	if err != nil {
		return totals, err
	}
	defer rows.Close()
	totals.Hosts = []api.HostTotal{}
	for rows.Next() {
		var part string
		var count int64
		var t api.HostTotal
		if err := rows.Scan(&part, &count, &t.Host, &t.BytesUp, &t.BytesDown, &t.Connections, &t.Refusals, &t.Flagged, &t.Open, &t.OpenBytesUp, &t.OpenBytesDown); err != nil {
			return totals, err
		}
		switch part {
		case "sum":
			totals.Sum, totals.HostCount = t, count
		case "unnamed":
			totals.Unnamed = t
		default:
			totals.Hosts = append(totals.Hosts, t)
		}
	}
	return totals, rows.Err()
}

// trafficSQL returns a query for the traffic that the filter selects, in parts that do not overlap. Between two times, these
// are summaries up to a level of widths and the records that those leave out. Then come the tail and the open connections.
// Its host is NULL for what was summed without its name.
func (v *view) trafficSQL(level int, from, to int64) (query string, args []any, err error) {
	c := cover{view: v}
	c.add(level, from, to)
	const (
		isTraffic = " AND kind IN ('connection', 'request', 'lookup', 'packets')"
		ofRecords = "SELECT max(time, 0), host, kind, verdict, " + countSQL + ", " + flaggedSQL + ", " + upSQL + ", " + downSQL
	)
	return `SELECT time, host, up, down, flagged, iif(verdict = 'allow' AND kind IN ('connection', 'request'), count, 0) AS connections,
			iif(verdict = 'deny', count, 0) AS refusals, 0 AS open, 0 AS open_up, 0 AS open_down FROM (
			SELECT start AS time, iif(` + unnamedSQL + `, NULL, host) AS host, kind, verdict, count, flagged, up, down
			FROM json_each(:buckets) AS span CROSS JOIN summaries
			WHERE width = span.value ->> 0 AND sandbox_id = :sandbox AND start >= span.value ->> 1 AND start < span.value ->> 2` +
			isTraffic + v.classSQL() + v.hostSQL("port") + `
			UNION ALL ` + ofRecords + ` FROM json_each(:edges) AS span CROSS JOIN records INDEXED BY records_by_minute
			WHERE ` + minuteSQL + ` BETWEEN span.value ->> 0 AND span.value ->> 1 AND records.id <= :through` + isTraffic + v.recordSQL() + `
			UNION ALL ` + ofRecords + ` FROM ` + quietSQL + ` WHERE id <= min(:through, ` + lastQuietSQL + `)` + isTraffic + v.recordSQL() + `
			UNION ALL ` + ofRecords + ` FROM records WHERE id > :through` + isTraffic + v.recordSQL() + `)
		UNION ALL SELECT time, host, 0, 0, 0, 0, 0, 1, ` + upSQL + `, ` + downSQL + ` FROM (
			SELECT sandbox_id, document, CAST(unixepoch(` + fieldSQL + `'time', 'subsec') * 1000 AS INTEGER) AS time,
				` + fieldSQL + `'host' AS host, ` + fieldSQL + `'kind' AS kind, 'allow' AS verdict FROM sources CROSS JOIN notes USING (instance))
		WHERE time < :until` + v.sandboxSQL() + v.classSQL() + v.hostSQL(portSQL),
		[]any{sql.Named("buckets", jsonList(c.buckets)), sql.Named("edges", jsonList(c.edges)), sql.Named("minutes", jsonList(c.minutes))}, c.err
}

// A cover divides a period into as few buckets as it can, and what is left.
type cover struct {
	*view
	buckets [][3]int64 // a width, and the times from and before which they start
	edges   [][2]int64 // the first and last of some minutes whose records must be read
	minutes []int64    // those among the buckets
	err     error
}

func (c *cover) add(level int, from, to int64) {
	if from >= to || c.err != nil {
		return
	}
	if level < 0 {
		c.edges = append(c.edges, [2]int64{from / minute, (to - 1) / minute})
		return
	}
	width := widths[level]
	first, end := (from+width-1)/width*width, to/width*width
	if first >= end {
		c.add(level-1, from, to)
		return
	}
	var crowded []int64 // these lack some names, so a search for one has to look closer
	if c.Host != "" {
		crowded, c.err = collect(c.view, scanValue[int64], `SELECT DISTINCT start FROM summaries INDEXED BY summaries_unnamed
			WHERE `+unnamedSQL+` AND width = :width AND sandbox_id = :sandbox AND start >= :first AND start < :end`+c.classSQL()+` ORDER BY start`,
			sql.Named("width", width), sql.Named("first", first), sql.Named("end", end))
	}
	c.add(level-1, from, first)
	for _, start := range crowded {
		c.addBuckets(width, first, start)
		first = start + width
		c.add(level-1, start, first)
	}
	c.addBuckets(width, first, end)
	c.add(level-1, end, to)
}

func (c *cover) addBuckets(width, from, to int64) {
	c.buckets = append(c.buckets, [3]int64{width, from, to})
	if width == minute {
		c.minutes = append(c.minutes, minutesOf(from, to)...)
	}
}

func scanValue[T any](rows *sql.Rows, value *T) error { return rows.Scan(value) }

// Sandboxes lists the ids that have records and begin with prefix. It takes one step in an index for each.
func (l *Log) Sandboxes(ctx context.Context, prefix string) (list api.LoggedSandboxes, err error) {
	err = l.viewInTurn(ctx, Filter{SandboxID: prefix, Limit: api.MaxRecords + 1}, func(v *view) error {
		list.IDs, err = collect(v, scanValue[string], `WITH RECURSIVE ids(id) AS (
			SELECT (SELECT min(sandbox_id) FROM records WHERE sandbox_id >= max(:sandbox, ' '))
			UNION ALL SELECT (SELECT min(sandbox_id) FROM records WHERE sandbox_id > ids.id) FROM ids WHERE instr(id, :sandbox) = 1 LIMIT :limit)
			SELECT id FROM ids WHERE instr(id, :sandbox) = 1`)
		return err
	})
	if list.More = len(list.IDs) > api.MaxRecords; list.More {
		list.IDs = list.IDs[:api.MaxRecords]
	}
	return list, err
}
