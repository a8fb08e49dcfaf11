// Package shell runs one command after another in the same POSIX shell, so that the
// directory, variables and functions carry over. It works on Linux only.
//
// The shell is interactive, which makes it survive errors and Ctrl-C and gives each
// pipeline a process group. But nothing is typed at it. It reads one-line orders from
// a pipe, each of which sources the command from a file with the terminal as its
// standard streams, and it reports on another pipe. So no text, redirection or
// output of a command can be mistaken for the protocol, or disturb the next command.
package shell
