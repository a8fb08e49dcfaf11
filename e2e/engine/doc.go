// Package engine holds the end-to-end tests that need the lab's engine to themselves,
// such as those that kill it. They run one at a time, in a lab beside the other packages'.
package engine
