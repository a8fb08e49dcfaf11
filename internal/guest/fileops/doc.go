// Package fileops does the operations of package files inside a safepath.View, with the rights
// of the thread that calls it. Except for matching and diffs, it works on Linux only.
package fileops
