package home

// Snapshots returns the path of the directory of saved workspaces.
func (d Dir) Snapshots() string { return d.file("snapshots") }
