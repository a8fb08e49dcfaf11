package record

// IsQuiet reports whether r is a refusal by a quiet rule, which only the log shows.
func IsQuiet(r Record) bool { return r.Refused() && r.Reason == "quiet" }
