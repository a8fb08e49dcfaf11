#!/usr/bin/env bash
# Pins a release: builds its programs from git, and records what they do in testdata/RELEASE.
#
#	e2e/release/pin.sh RELEASE    # a tag or a commit
#
# It needs what the end-to-end tests on Docker need, and npm.
set -euo pipefail
cd "$(dirname "$0")/../.."
# shellcheck source=.ci/env
. .ci/env

readonly release=${1:?name a tag or a commit}
readonly folder=e2e/release/testdata/$release
if [[ -e $folder ]]; then
	echo "$release is pinned already; to record it again, remove $folder" >&2
	exit 1
fi

scratch=$(mktemp -d /tmp/sallyport-pin.XXXXXX)
trap 'rm -rf "$scratch"' EXIT
chmod 755 "$scratch" # the tests run as another user
mkdir -m 755 "$scratch/source"
mkdir -m 700 "$scratch/recorded"
if ((EUID == 0)); then chown 54321 "$scratch/recorded"; fi # the lab's user
git archive "$release" | tar -x -C "$scratch/source"
(umask 022 && make -C "$scratch/source" build VERSION="$release")

pins() { CI=true go test -count=1 -parallel 4 ./e2e/release -args -programs "$scratch/source/bin" "$@"; }
pins -record "$scratch/recorded" -docker -test.run TestStoredDockerHome
pins -record "$scratch/recorded"

# A folder is kept only if the release passes it, which shows up a fact that holds by chance.
mkdir "$folder"
trap 'rm -rf "$scratch" "$folder"' EXIT
cp "$scratch"/recorded/* "$folder"
pins
trap 'rm -rf "$scratch"' EXIT
