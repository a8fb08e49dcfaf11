#!/usr/bin/env bash
# Usage: build.sh [--pull]
# Gives the engine the small sandbox image, as rootfs.sh makes it, and prints its name.
set -euo pipefail
# Podman takes the same commands.
if ! command -v docker >/dev/null && command -v podman >/dev/null; then docker() { podman "$@"; }; fi

docker version >/dev/null
archive=$("$(dirname "$0")/rootfs.sh" "$@")
readonly name=sallyport-sandbox hash=${archive##*-}
readonly image=$name:${hash%.tar}

if ! docker image inspect "$image" >/dev/null 2>&1; then
	docker import --change 'CMD ["bash"]' \
		--change 'ENV PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin' - "$image" <"$archive" >/dev/null
fi
docker tag "$image" "$name:latest"
echo "$image"
