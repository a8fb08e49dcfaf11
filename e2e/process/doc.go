// Package process holds the end-to-end tests of the process runtime. They need no
// engine, and run in the namespaces of lab.MainClosed.
package process
