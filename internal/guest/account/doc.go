// Package account finds the users of a sandbox's image, and makes a place there for
// the user who called from outside. It works on Linux only.
package account
