// Package account finds the users of a sandbox's image, adds the user who called from outside,
// and lets the agent touch files with a user's rights. It works on Linux only.
package account
