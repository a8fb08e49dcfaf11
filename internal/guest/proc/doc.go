// Package proc starts, connects and reaps the processes of a sandbox. It works on
// Linux only.
package proc
