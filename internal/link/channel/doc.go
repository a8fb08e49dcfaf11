// Package channel joins a sidecar to a link that lies on the sandbox's own loopback. The server is a
// process in the sandbox's network namespace: the process runtime's supervisor, or a pod's keeper. The client
// is the sidecar, in another namespace. They talk on a unix packet socket. It works on Linux only.
package channel
