// Package safepath reaches files in a sandbox whose programs may be changing them at the
// same time. It works on Linux only.
//
// A View resolves a path's links itself and checks the result against its roots. It
// then walks to that result one name at a time, following no link, and every later
// step is relative to the directory it reached. A link that is swapped in therefore
// fails the operation and cannot redirect it. os.Root alone would refuse absolute
// links, and links from one root to another; a Place gives one for work on a subtree.
//
// Only regular files are opened, and never in a way that can block. No View leads to the
// private entries that this process has in /proc.
package safepath
