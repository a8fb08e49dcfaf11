// Package confine takes privileges away from the running process, for good. It works on Linux only.
package confine

// Nobody is the user and group that root becomes.
const Nobody = 65532
