// Package setid keeps a sandbox from leaving set-uid and set-gid files on the host.
//
// A seccomp filter, on top of the runtime's own, stops every call that gives a file such a mode.
// A filter sees no paths, and refusing them all would break package managers. So the agent does
// a stopped call's work itself, with the caller's rights, and sets those bits only on what it
// holds open and knows to be a directory or a file of the image. No stopped call is ever resumed,
// so a caller gains nothing by changing its arguments meanwhile. Under gVisor a Tracer takes
// the place of that Guard.
package setid
