// Package execapi serves the routes that package commands calls. It works on Linux only.
package execapi
