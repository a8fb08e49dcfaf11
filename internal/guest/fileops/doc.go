// Package fileops does the file operations of package files, inside a tree.View.
// It works on Linux only, and with the rights of the thread that calls it.
package fileops
