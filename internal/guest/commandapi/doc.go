// Package commandapi serves the routes that package commands calls. It works on Linux only.
package commandapi
