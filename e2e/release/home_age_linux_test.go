package release

import (
	"database/sql"
	"path/filepath"
	"time"

	_ "modernc.org/sqlite" // the driver

	"sallyport/e2e/lab"
)

// rejuvenate edits the times in an unpacked home, so that nothing is trimmed or has expired,
// however old the release. It returns how far it has moved the records.
//
// It is the only code that knows a stored format, and only the released ones, which never change.
func (u *user) rejuvenate() time.Duration {
	u.t.Helper()
	state := u.openDatabase("state.db")
	defer state.Close()
	_, err := state.Exec(`UPDATE grants SET document = CAST(json_replace(CAST(document AS TEXT), '$.expires', '2200-01-01T00:00:00Z') AS BLOB)`)
	lab.Check(u.t, err)

	log := u.openDatabase("log.db")
	defer log.Close()
	var seconds int64 // to an hour ago, in whole minutes, since bytes by host are kept in steps
	lab.Check(u.t, log.QueryRow(`SELECT (unixepoch() - 3600 - max(time) / 1000) / 60 * 60 FROM records`).Scan(&seconds))
	_, err = log.Exec(`UPDATE records SET time = time + ?1 * 1000, document = CAST(json_replace(CAST(document AS TEXT), '$.time',
		strftime('%FT%T', substr(CAST(document AS TEXT) ->> 'time', 1, 19), ?1 || ' seconds') || substr(CAST(document AS TEXT) ->> 'time', 20)) AS BLOB)`, seconds)
	lab.Check(u.t, err)
	// By way of negative times, so that no row lands on another's key.
	_, err = log.Exec(`UPDATE usage SET time = -(time + ?)`, seconds)
	lab.Check(u.t, err)
	_, err = log.Exec(`UPDATE usage SET time = -time`)
	lab.Check(u.t, err)
	return time.Duration(seconds) * time.Second
}

func (u *user) openDatabase(name string) *sql.DB {
	u.t.Helper()
	db, err := sql.Open("sqlite", filepath.Join(u.home.Dir, name))
	lab.Check(u.t, err)
	var format int
	lab.Check(u.t, db.QueryRow("PRAGMA user_version").Scan(&format))
	if format != 1 {
		u.t.Fatalf("%s has format %d; teach rejuvenate that one too", name, format)
	}
	return db
}
