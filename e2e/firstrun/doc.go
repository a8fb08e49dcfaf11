// Package firstrun holds the end-to-end tests of `make run`, on machines that lack one thing or another.
package firstrun
