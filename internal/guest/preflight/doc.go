// Package preflight runs in the agent before any command. It checks that the engine made
// the mounts that guard the host's files, and that a pod's wall stands. It supplies what Podman leaves out.
package preflight
