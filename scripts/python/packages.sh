#!/usr/bin/env bash
# Usage: packages.sh SET
# Prints a directory, for PYTHONPATH, with the packages that SET.txt pins. They are installed once
# into the user's cache, from wheels alone, so none of their code is run.
set -euo pipefail
cd "$(dirname "$0")"
# shellcheck source=scripts/python/uv.sh
. ./uv.sh
umask 022

hash=$(digest <"$1.txt")
readonly dir=$cache/python-$1-$hash

if [[ ! -d $dir ]]; then
	echo "Installing the Python packages of $1.txt into $cache, once." >&2
	mkdir -p "$cache"
	work=$(mktemp -d "$dir.XXXXXX")
	trap 'rm -rf "$work"' EXIT
	uv pip install --target "$work" --no-deps --only-binary :all: --compile-bytecode --requirements "$1.txt" >&2 || exit 3
	publish "$work" "$dir"
fi
echo "$dir"
