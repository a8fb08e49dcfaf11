// Package trust makes the programs in a sandbox trust its certificate authorities,
// beside the roots that the image has. It needs no tool in the image.
package trust
