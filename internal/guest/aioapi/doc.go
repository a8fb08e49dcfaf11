// Package aioapi serves the sandbox, shell and bash routes of the AIO sandbox's API,
// whose shapes are in package aio. It works on Linux only.
package aioapi
