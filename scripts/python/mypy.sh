#!/usr/bin/env bash
# Checks the package's types. mypy reads the frameworks' source for the adapters, and runs none of it.
set -euo pipefail
cd "$(dirname "$0")"
# shellcheck source=scripts/python/uv.sh
. ./uv.sh

packages=$(./packages.sh tools):$(./packages.sh frameworks)
cd ../../sdk/python
PYTHONPATH=$packages "$python" -m mypy --cache-dir "$cache/mypy" "$@"
