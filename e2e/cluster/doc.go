// Package cluster holds the end-to-end tests of the Kubernetes runtime, which share one cluster in the lab.
package cluster
