// Package job runs commands for clients that come and go, each as a process of its own or in
// a lasting shell. It keeps a command's latest output, queues its input and enforces its time
// limit. It works on Linux only.
package job
