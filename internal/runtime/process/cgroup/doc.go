// Package cgroup limits the memory and CPU of a process runtime's sandbox, in a part of the
// cgroup tree that is delegated to this user. It works on Linux only.
//
// Only bubblewrap and what it starts are in a sandbox's cgroup. The supervisor stays outside,
// so that it outlives a lack of memory and can report it.
package cgroup
