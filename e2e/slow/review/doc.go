// Package review tests the private copy, diff and apply against real git, in plain folders and without a lab.
package review
