package store

import (
	"context"
	"database/sql"
	"encoding/json"
	"slices"
	"time"

	"sallyport/internal/record"
)

// Filter selects records. Its zero fields select all, but for the kinds that tell of a life.
type Filter struct {
	SandboxID     string
	Host          string // a record.HostSearch
	Verdict       string
	Kinds         []record.Kind
	Life          bool      // without Kinds, select those too
	Since, Until  time.Time // a record began at Since or later, and before Until; a gap overlaps that period
	After, Before int64     // record ids
	OldestFirst   bool
	Limit         int // required
}

// never is a time, in Unix milliseconds, or an id that no record reaches.
const never = 1 << 62

// period returns f's in Unix milliseconds.
func (f Filter) period() (since, until int64) {
	since, until = max(f.Since.UnixMilli(), 0), max(f.Until.UnixMilli(), 0)
	if f.Until.IsZero() {
		until = never
	}
	return since, until
}

func (f Filter) hasKind(kind record.Kind) bool {
	return len(f.Kinds) == 0 || slices.Contains(f.Kinds, kind)
}

// endSQL is when what a row of records is about ended, in Unix milliseconds.
const endSQL = "time + coalesce(" + fieldSQL + "'duration_ms', 0)"

// A view reads the log as it is at one moment, through one filter.
type view struct {
	Filter
	ctx     context.Context
	tx      *sql.Tx
	through int64 // the last record before the tail
	observe func(query string, args []any)
}

// maxViewers is how many totals, charts and lists of sandboxes are read at once.
const maxViewers = 2

// viewInTurn is view for those, which a flood of hosts can make slow.
func (l *Log) viewInTurn(ctx context.Context, f Filter, read func(*view) error) error {
	select {
	case l.viewers <- struct{}{}:
		defer func() { <-l.viewers }()
		return l.view(ctx, f, read)
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (l *Log) view(ctx context.Context, f Filter, read func(*view) error) error {
	tx, err := l.db.BeginTx(ctx, &sql.TxOptions{ReadOnly: true})
	if err != nil {
		return l.explain(err)
	}
	defer func() { _ = tx.Rollback() }()
	v := &view{Filter: f, ctx: ctx, tx: tx, observe: l.observe}
	if err := tx.QueryRow("SELECT through FROM summarized").Scan(&v.through); err != nil {
		return l.explain(err)
	}
	return l.explain(read(v))
}

// Query gives a query the filter's values as named parameters, besides those in args.
func (v *view) Query(query string, args ...any) (*sql.Rows, error) {
	search := record.ParseHostSearch(v.Host)
	since, until := v.period()
	args = append(args, sql.Named("sandbox", v.SandboxID), sql.Named("verdict", v.Verdict), sql.Named("kinds", jsonList(v.Kinds)),
		sql.Named("text", search.Text), sql.Named("name", search.Name), sql.Named("port", search.Port),
		sql.Named("since", since), sql.Named("until", until), sql.Named("through", v.through), sql.Named("limit", v.Limit))
	if v.observe != nil {
		v.observe(query, args)
	}
	return v.tx.QueryContext(v.ctx, query, args...)
}

// The methods below return conditions, each of which begins with AND.

func when(use bool, condition string) string {
	if !use {
		return ""
	}
	return " AND " + condition
}

func (v *view) sandboxSQL() string { return when(v.SandboxID != "", "sandbox_id = :sandbox") }

const notLifeSQL = "kind NOT IN ('start', 'command', 'mount', 'secret', 'exit')"

func (v *view) classSQL() string {
	return when(v.Verdict != "", "verdict = :verdict") + when(len(v.Kinds) > 0, "kind IN (SELECT value FROM json_each(:kinds))") +
		when(len(v.Kinds) == 0 && !v.Life, notLifeSQL)
}

// hostSQL is record.HostSearch.Matches, given how to read the port.
func (v *view) hostSQL(port string) string {
	return when(v.Host != "", "(instr(host, :text) OR :port AND instr(host, :name) AND "+port+" = :port)")
}

// recordSQL is all of the filter but its ids, for a row of records.
func (v *view) recordSQL() string {
	return v.sandboxSQL() + v.classSQL() + when(!v.Until.IsZero(), "time < :until") +
		when(!v.Since.IsZero(), "max(iif(kind = 'gap', "+endSQL+", time), 0) >= :since") + v.hostSQL(portSQL)
}

// jsonList makes a list one parameter, for json_each.
func jsonList[T any](items []T) string {
	list, _ := json.Marshal(append([]T{}, items...)) // numbers and strings always encode
	return string(list)
}
