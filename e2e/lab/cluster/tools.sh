#!/usr/bin/env bash
# Prints the path of a directory with Kubernetes, etcd, runc, the CNI plugins and Helm, which it installs
# once from conda-forge into the user's cache. Its name has a hash of the pins, so a change reinstalls it.
set -euo pipefail
cd "$(dirname "$0")"

readonly cache=${XDG_CACHE_HOME:-$HOME/.cache}/sallyport
hash=$(sha256sum <packages)
readonly tools=$cache/kubernetes-${hash:0:12}

cannot() { echo "$*" >&2 && exit 3; }

install() {
	local log
	echo "Installing Kubernetes into $cache. This takes a minute, once." >&2
	rm -rf "$tools"
	log=$(micromamba create --yes --quiet --prefix "$tools" --override-channels --channel conda-forge --file packages 2>&1) ||
		cannot "micromamba could not install Kubernetes from conda-forge: $(tail -n 5 <<<"$log")"
	touch "$tools/complete"
}

if [[ ! -f $tools/complete ]]; then
	command -v micromamba >/dev/null || cannot "micromamba is not on PATH; it installs the cluster's programs from conda-forge"
	mkdir -p "$cache"
	exec 9>"$cache/kubernetes.lock" && flock 9
	[[ -f $tools/complete ]] || install
fi
echo "$tools"
