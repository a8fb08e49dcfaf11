#!/usr/bin/env bash
# Usage: tools.sh [--check]
# Prints the path of a directory with Kubernetes, etcd, runc, the CNI plugins and Helm, which it installs
# once from conda-forge into the user's cache. Its name has a hash of the pins, so a change reinstalls it.
# With --check it installs nothing, and only fails with the reason if it could not.
set -euo pipefail
cd "$(dirname "$0")"

cannot() { echo "$*" >&2 && exit 3; }

if [[ $(uname -s) != Linux ]] || ((EUID != 0)); then cannot "the cluster needs root, on Linux"; fi
readonly cache=${XDG_CACHE_HOME:-$HOME/.cache}/sallyport
hash=$(sha256sum <packages)
readonly tools=$cache/kubernetes-${hash:0:12}

install() {
	local log
	echo "Installing Kubernetes into $cache. This takes a minute, once." >&2
	rm -rf "$tools"
	log=$("$installer" create --yes --quiet --prefix "$tools" --override-channels --channel conda-forge --file packages 2>&1) ||
		cannot "$installer could not install the cluster's programs from conda-forge: $(tail -n 5 <<<"$log")"
	touch "$tools/complete"
}

if [[ ! -f $tools/complete ]]; then
	installer=$(command -v micromamba || command -v conda) || cannot "the cluster's programs come from conda-forge, and neither micromamba nor conda is on PATH"
	[[ ${1:-} != --check ]] || exit 0
	mkdir -p "$cache"
	exec 9>"$cache/kubernetes.lock" && flock 9
	[[ -f $tools/complete ]] || install
fi
echo "$tools"
