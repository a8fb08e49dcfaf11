#!/usr/bin/env bash
# Prints a directory whose node_modules has the official TypeScript MCP clients, as testdata/package-lock.json
# pins them. The machine's own npm installs them once into the user's cache, and runs none of their scripts.
set -euo pipefail
cd "$(dirname "$0")/testdata"
umask 022

readonly cache=${XDG_CACHE_HOME:-$HOME/.cache}/sallyport
hash=$(sha256sum <package-lock.json)
readonly dir=$cache/mcp-clients-${hash:0:12}

if [[ ! -d $dir ]]; then
	command -v npm >/dev/null || { echo "the TypeScript MCP clients need npm" >&2 && exit 3; }
	mkdir -p "$cache"
	exec 9>"$cache/mcp-clients.lock" && flock 9
fi
if [[ ! -d $dir ]]; then
	echo "Installing the TypeScript MCP clients into $cache, once." >&2
	rm -rf "$dir.new" && mkdir "$dir.new" && cp package.json package-lock.json "$dir.new"
	(cd "$dir.new" && npm ci --ignore-scripts --no-audit --no-fund --no-update-notifier --loglevel=error >&2)
	mv "$dir.new" "$dir"
fi
echo "$dir"
