#!/usr/bin/env bash
# Builds the small sandbox image unless the engine already has it, and prints
# its name. The tag is a hash of the recipe, so a change here rebuilds it.
set -euo pipefail
cd "$(dirname "$0")"

readonly name=sallyport-sandbox suite=bookworm
hash=$(cat build.sh install.sh Dockerfile | { sha256sum 2>/dev/null || shasum -a 256; })
readonly image=$name:${hash:0:12}

# apt_mirror prints the Debian mirror that this machine uses, if it has one.
apt_mirror() {
	# shellcheck disable=SC2016 # apt expands the field itself
	apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' 2>/dev/null | grep -m1 '^http' || true
}

# use_apt_proxy exports the proxies of apt's configuration, if it has any.
use_apt_proxy() {
	local http='' https=''
	eval "$(apt-config shell http Acquire::http::Proxy https Acquire::https::Proxy 2>/dev/null)"
	if [[ $http == http* ]]; then export http_proxy=$http; fi
	if [[ $https == http* ]]; then export https_proxy=$https; fi
}

from_debootstrap() {
	local mirror root=$work/root
	mirror=$(apt_mirror)
	use_apt_proxy
	debootstrap --variant=minbase "$suite" "$root" ${mirror:+"$mirror"}
	cp /etc/hosts "$root/etc/hosts"
	cp install.sh "$root/install.sh"
	chroot "$root" /bin/sh /install.sh

	# Nothing about this machine's network stays in the image.
	rm -f "$root"/{install.sh,etc/hosts,etc/hostname,etc/resolv.conf,etc/apt/sources.list}
	tar -C "$root" --numeric-owner --exclude='./dev/*' -c . |
		docker import --change 'CMD ["bash"]' \
			--change 'ENV PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin' - "$image"
}

finish() {
	local status=$?
	if ((status != 0)); then tail -n 30 "$work/log" >&2; fi
	rm -rf --one-file-system "$work"
}

docker version >/dev/null
if ! docker image inspect "$image" >/dev/null 2>&1; then
	echo "building $image; this takes a few minutes, once" >&2
	if ((EUID == 0)) && command -v debootstrap >/dev/null; then
		work=$(mktemp -d "${TMPDIR:-/var/tmp}/$name.XXXXXX")
		trap finish EXIT
		from_debootstrap >"$work/log" 2>&1
	else
		docker build --tag "$image" . >&2
	fi
fi
docker tag "$image" "$name:latest"
echo "$image"
