// Package gvisor tells from inside whether a sandbox runs under gVisor.
package gvisor
