// Package commandapi serves the agent's command routes: Sallyport's own under /v1/ext/, whose
// types are in package commands, and AIO's sandbox, shell and bash routes, whose types are in
// package aio. It works on Linux only.
package commandapi
