#!/usr/bin/env bash
# Prints a directory with the wheels that install.txt pins, which the machine's own pip fetches once into the user's cache.
set -euo pipefail
cd "$(dirname "$0")"
# shellcheck source=scripts/python/uv.sh
. ./uv.sh
umask 022

hash=$(digest <install.txt)
readonly dir=$cache/python-wheels-$hash

if [[ ! -d $dir ]]; then
	mkdir -p "$cache"
	work=$(mktemp -d "$dir.XXXXXX")
	trap 'rm -rf "$work"' EXIT
	pip download --no-deps --dest "$work" --requirement install.txt
	publish "$work" "$dir"
fi
echo "$dir"
