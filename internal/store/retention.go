package store

import "time"

// trimStep is how many records one transaction deletes, so that writers never wait long.
const trimStep = 2000

// Trim deletes the oldest records while they are older than maxAge or the log
// holds more than maxSize bytes. The file keeps its size, and the space is reused.
func (l *Log) Trim(maxAge time.Duration, maxSize int64, now time.Time) error {
	return explain(l.path, l.trim(maxAge, maxSize, now))
}

func (l *Log) trim(maxAge time.Duration, maxSize int64, now time.Time) error {
	if _, err := l.db.Exec("DELETE FROM usage WHERE time < ?", now.Add(-min(maxAge, UsageKept)).Unix()); err != nil {
		return err
	}
	for {
		var size int64
		err := l.db.QueryRow("SELECT (page_count - freelist_count) * page_size FROM pragma_page_count, pragma_freelist_count, pragma_page_size").Scan(&size)
		if err != nil {
			return err
		}
		result, err := l.db.Exec("DELETE FROM records WHERE id IN (SELECT id FROM records ORDER BY id LIMIT ?) AND (time < ? OR ?)",
			trimStep, now.Add(-maxAge).UnixMilli(), size > maxSize)
		if err != nil {
			return err
		}
		if deleted, err := result.RowsAffected(); err != nil || deleted == 0 {
			return err
		}
	}
}
