// Package sockets finds the program that has a TCP connection, for a person who is asked about it.
package sockets
