package runtime

// OutputPart selects what Runtime.Output writes.
type OutputPart struct {
	Lines  int  // only so many from the end, unless it is 0
	Follow bool // and then what comes, until the sandbox stops
}
