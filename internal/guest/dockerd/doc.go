// Package dockerd starts the image's Docker engine inside a gVisor sandbox. Its containers share the
// sandbox's one interface, so the policy holds for them with no help from this package.
package dockerd
