#!/usr/bin/env bash
# Prints the path of a tar file of the image that the lab installs coding agents on: Debian trixie
# with its Node 20, and npm where Node's own images have it. It is built once into the user's cache,
# with no image registry. Its name has a hash of this file, so a change here rebuilds it.
set -euo pipefail
cd "$(dirname "$0")"
# shellcheck source=scripts/mirror.sh
. ../../../scripts/mirror.sh

readonly cache=${XDG_CACHE_HOME:-$HOME/.cache}/sallyport
readonly packages=ca-certificates,curl,git,nodejs,procps,ripgrep npm=npm@10.9.2
hash=$(sha256sum <rootfs.sh)
readonly archive=$cache/node-${hash:0:12}.tar

# shellcheck disable=SC2016 # a hook gets the new root as $1
build() {
	local mirror mode=unshare
	mirror=$(apt_mirror)
	if ((EUID == 0)); then mode=root; fi
	npm pack --ignore-scripts --silent --pack-destination "$work" "$npm" || return
	use_apt_proxy
	# The last hook leaves nothing about this machine's network in the image.
	TMPDIR=/var/tmp mmdebstrap --mode=$mode --variant=minbase --format=tar --include="$packages" \
		--dpkgopt='path-exclude=/usr/share/doc/*' --dpkgopt='path-exclude=/usr/share/locale/*' --dpkgopt='path-exclude=/usr/share/man/*' \
		--customize-hook="upload $(echo "$work"/npm-*.tgz) /npm.tgz" \
		--customize-hook='cd "$1/usr/local" && mkdir -p lib/node_modules/npm && tar -xzf ../../npm.tgz --strip-components=1 -C lib/node_modules/npm' \
		--customize-hook='cd "$1/usr/local" && echo prefix=/usr/local >lib/node_modules/npm/npmrc' \
		--customize-hook='cd "$1/usr/local" && for p in npm npx; do ln -s ../lib/node_modules/npm/bin/$p-cli.js bin/$p && chmod +x bin/$p; done' \
		--customize-hook='cd "$1" && rm -f npm.tgz etc/hostname etc/resolv.conf etc/apt/sources.list' \
		trixie "$work/image.tar" ${mirror:+"$mirror"}
}

if [[ ! -f $archive ]]; then
	if ! command -v mmdebstrap >/dev/null || ! command -v npm >/dev/null; then
		echo "the agents' image needs mmdebstrap and npm" >&2
		exit 3
	fi
	mkdir -p "$cache"
	exec 9>"$cache/node.lock" && flock 9
fi
if [[ ! -f $archive ]]; then
	echo "Building the agents' image into $cache. This takes a minute or two, once." >&2
	work=$(mktemp -d "$cache/node.XXXXXX")
	trap 'rm -rf "$work"' EXIT
	build >"$work/log" 2>&1 || { tail -n 30 "$work/log" >&2 && exit 1; }
	mv "$work/image.tar" "$archive"
fi
echo "$archive"
