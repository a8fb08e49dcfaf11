// Package rights lets the agent touch files with the rights of one of the sandbox's
// users instead of its own. It works on Linux only.
//
// The kernel keeps ids for each thread, so the work is locked to a thread whose
// effective ids and groups are the user's. That also empties its effective
// capabilities. The real and saved ids stay root's, so the user can neither signal
// nor trace it.
//
// Threads count against the sandbox's process limit, and Go dies if it cannot have
// one. So few are used at once, none waits for the network, and each is changed back
// and kept.
package rights
