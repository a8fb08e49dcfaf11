// Package session keeps a command's terminal for clients that come and go. All output goes to a model
// of the screen. A new client is sent that screen, and then the output as it comes.
package session
