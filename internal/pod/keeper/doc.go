// Package keeper holds the programs of a pod's keeper container. All are commands of
// egress-proxy, and work on Linux only.
//
// The keeper moves the pod's one interface into a network namespace of its own, and makes the link
// on the loopback that is left. Then it gives up its privileges, and keeps a proxy running in that
// new namespace. So the sandbox has no way out whatever happens to either, and nothing rests on
// the cluster's network plugin. The launcher gives the keeper orders by running Control beside it.
//
// All sockets between these programs are files in a volume that the sandbox does not have. An
// abstract one would be in the sandbox's reach, since the keeper shares its network namespace.
package keeper
