// Package job runs commands for callers that come and go: it keeps a process's
// latest output, queues its input and enforces its time limit. It works on Linux only.
package job
