package store

import "database/sql"

// The cache is no part of the format: its table is made on first use, and losing it costs only time.
const (
	cacheTable = "CREATE TABLE IF NOT EXISTS cache (key TEXT PRIMARY KEY, value BLOB NOT NULL) STRICT"
	maxCached  = 1000
)

// Cached returns what Cache stored under key, if it is still there.
func (s *State) Cached(key string) (value []byte, ok bool) {
	err := s.db.QueryRow("SELECT value FROM cache WHERE key = ?", key).Scan(&value)
	return value, err == nil
}

// Cache stores a value that could be worked out again. Only the last 1,000 are kept.
func (s *State) Cache(key string, value []byte) error {
	return explain(s.path, transact(s.db, func(tx *sql.Tx) error {
		_, err := tx.Exec(cacheTable)
		if err == nil {
			_, err = tx.Exec("INSERT OR REPLACE INTO cache VALUES (?, ?)", key, value)
		}
		if err == nil {
			_, err = tx.Exec("DELETE FROM cache WHERE rowid <= last_insert_rowid() - ?", maxCached)
		}
		return err
	}))
}
