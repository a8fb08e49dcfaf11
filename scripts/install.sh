#!/usr/bin/env bash
# Usage: install.sh PURPOSE PROGRAM:PACKAGE...
# A PROGRAM may also be the path of a file.
# Installs the Debian packages of the programs that are missing, and says so. It does that
# as root, or with sudo after asking on the terminal. It fails if any is still missing.
set -euo pipefail
trap 'exit 130' INT
PATH=$PATH:/usr/sbin:/sbin
readonly purpose=$1 needs=("${@:2}")

say() { echo "$*" >&2; }

missing() {
	local need
	for need in "${needs[@]}"; do
		[[ ${need%:*} == /* && -e ${need%:*} ]] || command -v "${need%:*}" >/dev/null || echo "${need##*:}"
	done | sort -u | paste -sd ' ' -
}

agreed() {
	local answer
	[[ -t 0 && -t 2 ]] && command -v sudo >/dev/null &&
		read -r -p "Install with sudo apt-get? [y/N] " answer && [[ $answer == [yY] || $answer == [yY]es ]]
}

# One package that this release lacks must not keep the others out.
available() {
	local package
	for package; do
		if [[ $(LC_ALL=C apt-cache policy "$package") == *'Candidate: '[0-9]* ]]; then echo "$package"; fi
	done
}

apt_get() {
	local as=(env)
	((EUID == 0)) || as=(sudo env)
	"${as[@]}" DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300 "$@" </dev/null >/dev/null
}

packages=$(missing)
[[ -n $packages ]] || exit 0
say "$purpose needs Debian packages that are not installed: $packages"
for package in $packages; do
	case $package in
	docker.io) service='docker docker.socket containerd' effect='an engine, with a bridge and firewall rules' ;;
	redis-server) service=redis-server effect='a Redis on the loopback' ;;
	*) continue ;;
	esac
	say "Under systemd, $package also starts $effect, which is not needed: sudo systemctl disable --now $service"
done
if ! command -v apt-get >/dev/null; then
	say "This machine has no apt-get. Install their equivalents with its own package manager."
	exit 1
elif ((EUID != 0)) && ! agreed; then
	say "Nothing was installed. To do it yourself: sudo apt-get install --no-install-recommends $packages"
	exit 1
fi

say "Installing them with apt-get."
apt_get update || say "apt-get update failed, so its lists may be old."
# shellcheck disable=SC2046,SC2086 # lists of words
apt_get install --yes --no-install-recommends --no-remove $(available $packages) || true
packages=$(missing)
[[ -z $packages ]] || { say "Could not install: $packages" && exit 1; }
