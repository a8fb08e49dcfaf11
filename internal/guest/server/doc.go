// Package server is sandbox-agent: the first process of a sandbox, which starts
// nothing until it is told to. It works on Linux only.
//
// It is no barrier against root in the sandbox. Its token keeps the sandbox's other
// users from becoming root through it.
package server
