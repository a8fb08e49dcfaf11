#!/usr/bin/env bash
# Gives the engine an image of this Linux machine's shell and basic tools, and prints its name.
# It takes seconds, and needs no registry, network or root. Its tag follows the files.
set -euo pipefail
umask 022
# Podman takes the same commands.
if ! command -v docker >/dev/null && command -v podman >/dev/null; then docker() { podman "$@"; }; fi

readonly programs=(
	bash sh awk basename cat chmod cp curl cut date df dirname du env find getent grep gzip head hostname id ip ln ls
	mkdir mktemp mv ps rm rmdir sed seq sleep sort tail tar tee timeout touch tr uname wc wget whoami xargs
)
root=$(mktemp -d)
trap 'rm -rf "$root"' EXIT

# borrow FILE [PATH] copies a file, if there is one, to the same or another path in the image.
borrow() {
	if [[ -f $1 && -r $1 && ! -e $root${2:-$1} ]]; then install -D "$1" "$root${2:-$1}"; fi
}

originals=()
for program in "${programs[@]}"; do
	path=$(PATH=/usr/bin:/bin:/usr/sbin:/sbin:$PATH type -P "$program") || continue
	borrow "$path" "/usr/bin/$program"
	originals+=("$path")
done
# Some are scripts, at which ldd fails.
{ ldd "${originals[@]}" 2>/dev/null || true; } | sed -n 's|.*[[:space:]]\(/[^ ]*\) (0x.*|\1|p' | sort -u | while read -r library; do
	borrow "$library"
	# Before glibc 2.34 its resolver was loaded at run time.
	if [[ $library == */libc.so.6 ]]; then
		for more in libnss_files.so.2 libnss_dns.so.2 libresolv.so.2; do borrow "${library%/*}/$more"; done
	fi
done
for file in /etc/ld.so.cache /etc/ssl/certs/ca-certificates.crt /etc/pki/tls/certs/ca-bundle.crt; do borrow "$file"; done

ln -s usr/bin "$root/bin"
mkdir -p "$root"/{etc,root,tmp}
chmod 755 "$root"
chmod 1777 "$root/tmp"
echo 'root:x:0:0::/root:/bin/bash' >"$root/etc/passwd"
echo 'root:x:0:' >"$root/etc/group"
echo 'hosts: files dns' >"$root/etc/nsswitch.conf"

hash=$(cd "$root" && find . -type f -exec sha256sum {} + | sort | sha256sum)
readonly image=sallyport-shell:${hash:0:12}
if ! docker image inspect "$image" >/dev/null 2>&1; then
	tar -C "$root" --numeric-owner --owner 0 --group 0 -c . |
		docker import --change 'CMD ["bash"]' --change 'ENV PATH=/usr/bin' - "$image" >/dev/null
	# The engine keeps those that are in use.
	for old in $(docker images --format '{{.Repository}}:{{.Tag}}' "${image%:*}"); do
		[[ $old == *"$image" ]] || docker rmi "$old" >/dev/null 2>&1 || true
	done
fi
echo "$image"
