#!/usr/bin/env bash
# Usage: rootfs.sh [--pull]
# Prints the path of a tar file of the small sandbox image, which it builds once into the
# user's cache. Its name has a hash of the recipe, so a change here rebuilds it.
# It needs mmdebstrap and no engine. Failing that, --pull lets it use an engine and a registry.
set -euo pipefail
cd "$(dirname "$0")"
# shellcheck source=scripts/mirror.sh
. ../../scripts/mirror.sh

readonly suite=bookworm cache=${XDG_CACHE_HOME:-$HOME/.cache}/sallyport
hash=$(cat rootfs.sh packages trim.sh Dockerfile | { sha256sum 2>/dev/null || shasum -a 256; })
readonly archive=$cache/sandbox-${hash:0:12}.tar

# Without root, mmdebstrap works in a user namespace, with the user's subordinate ids.
can_bootstrap() {
	command -v mmdebstrap >/dev/null && { ((EUID == 0)) || unshare --map-auto --map-root-user true 2>/dev/null; }
}

# shellcheck disable=SC2016 # a hook gets the new root as $1
from_mirror() {
	local mirror mode=unshare
	mirror=$(apt_mirror)
	use_apt_proxy
	if ((EUID == 0)); then mode=root; fi
	# The last hook leaves nothing about this machine's network in the image.
	TMPDIR=/var/tmp mmdebstrap --mode=$mode --variant=minbase --format=tar --include="$(paste -sd, packages)" \
		--customize-hook='upload trim.sh /trim.sh' --customize-hook='chroot "$1" sh /trim.sh' \
		--customize-hook='cd "$1" && rm -f trim.sh etc/hostname etc/resolv.conf etc/apt/sources.list' \
		"$suite" - ${mirror:+"$mirror"}
}

from_registry() {
	local container status=0
	docker build --tag sallyport-sandbox:build . >&2 || return
	container=$(docker create sallyport-sandbox:build) || return
	docker export "$container" || status=$?
	docker rm "$container" >&2 && docker rmi sallyport-sandbox:build >&2 && return "$status"
}

# build SOURCE keeps what a function above writes, unless another run has got there first.
build() {
	mkdir -p "$cache"
	if command -v flock >/dev/null; then exec 9>"$cache/sandbox.lock" && flock 9; fi
	[[ ! -f $archive ]] || return 0
	echo "Building the small sandbox image into $cache. This takes a minute or two, once." >&2
	trap 'rm -f "$archive.$$" "$archive.$$.log"' EXIT
	if ! "$1" >"$archive.$$" 2>"$archive.$$.log"; then
		tail -n 30 "$archive.$$.log" >&2
		return 1
	fi
	mv "$archive.$$" "$archive"
}

if [[ -f $archive ]]; then
	:
elif can_bootstrap; then
	build from_mirror
elif [[ ${1:-} == --pull ]]; then
	build from_registry
else
	echo "the sandbox image is not built: install mmdebstrap (and, without root, uidmap), or run 'make image', which can use a registry" >&2
	exit 3
fi
echo "$archive"
