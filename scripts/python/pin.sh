#!/usr/bin/env bash
# Usage: pin.sh SET...
# Writes SET.txt, with every package that SET.in needs. Versions that it already has are kept if they can be.
set -euo pipefail
cd "$(dirname "$0")"
# shellcheck source=scripts/python/uv.sh
. ./uv.sh

for set; do
	uv pip compile --universal --python-version 3.11 --no-annotate --no-header --output-file "$set.txt" "$set.in"
done
