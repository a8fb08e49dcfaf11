#!/usr/bin/env bash
# Prints the path of a directory with Debian trixie's Docker, Podman and gVisor, which it unpacks once
# into root's cache. Its name has a hash of the recipe, so a change here rebuilds it.
# It installs nothing, and runs none of the packages' scripts.
set -euo pipefail
cd "$(dirname "$0")"
# shellcheck source=scripts/mirror.sh
. ../../../scripts/mirror.sh

readonly cache=${XDG_CACHE_HOME:-$HOME/.cache}/sallyport
hash=$(cat tree.sh packages | sha256sum)
readonly tree=$cache/engines-${hash:0:12}

build() {
	local mirror
	mirror=$(apt_mirror)
	use_apt_proxy
	echo "Unpacking Docker, Podman and gVisor into $cache. This takes a minute, once." >&2
	rm -rf "$tree.new"
	mkdir -m 700 "$tree.new" # it will hold set-uid programs
	trap 'rm -rf "$tree.new"' EXIT
	if ! mmdebstrap --mode=root --variant=extract --include="$(paste -sd, packages)" \
		trixie "$tree.new/root" ${mirror:+"$mirror"} >"$tree.new/log" 2>&1; then
		tail -n 30 "$tree.new/log" >&2
		return 1
	fi
	for program in iptables{,-save,-restore} ip6tables{,-save,-restore}; do
		ln -s xtables-nft-multi "$tree.new/root/usr/sbin/$program" # as update-alternatives would
	done
	mv "$tree.new" "$tree"
}

if [[ ! -d $tree ]]; then
	if ((EUID != 0)) || ! command -v mmdebstrap >/dev/null; then
		echo "unpacking the engines needs root and mmdebstrap" >&2
		exit 3
	fi
	mkdir -p "$cache"
	exec 9>"$cache/engines.lock" && flock 9
	[[ -d $tree ]] || build
fi
echo "$tree/root"
