#!/usr/bin/env bash
# Prints the path of a directory with containerd 2, which `hostUsers: false` needs. Neither Debian 12
# nor conda-forge has it, so this compiles it once into the user's cache, which takes some minutes.
set -euo pipefail

readonly version=v2.2.10
readonly dir=${XDG_CACHE_HOME:-$HOME/.cache}/sallyport/containerd-$version

if [[ ! -x $dir/containerd || ! -x $dir/containerd-shim-runc-v2 ]]; then
	GOBIN=$dir CGO_ENABLED=0 go install -ldflags '-s -w' -tags no_btrfs,no_devmapper,no_zfs,no_tracing \
		github.com/containerd/containerd/v2/cmd/containerd{,-shim-runc-v2}@$version
fi
echo "$dir"
