// Package seed writes the files and links that a coding agent needs to find when it starts.
package seed
