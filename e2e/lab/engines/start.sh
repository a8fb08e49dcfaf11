#!/usr/bin/env bash
# Usage: start.sh ENGINE TREE LAB COMMAND...
# Runs an engine's COMMAND with the programs of TREE, from tree.sh, laid over the machine's /usr.
# The lab calls it in a new mount namespace, inside its own. LAB is the lab's directory.
set -euo pipefail
readonly engine=$1 tree=$2 lab=$3
shift 3
[[ ${lab##*/} == sallylab-* && $(cat /proc/1/comm) == machine ]] || { echo "this runs only inside a lab" >&2 && exit 2; }

# Podman takes no parent for its cgroups, so the lab's own stands in for the root of each hierarchy.
# With cgroup v2, a process cannot stay in a cgroup that has children.
confine_cgroups() {
	local top own
	for top in $(findmnt --noheadings --list --types cgroup,cgroup2 --output TARGET); do
		own=$top/${lab##*/}
		mkdir -p "$own"
		if [[ -f $top/cpuset.mems ]]; then cat "$top/cpuset.cpus" >"$own/cpuset.cpus" && cat "$top/cpuset.mems" >"$own/cpuset.mems"; fi
		echo $$ >"$own/cgroup.procs"
		mount --bind "$own" "$top"
	done
	# shellcheck disable=SC2016 # for the inner shell
	confined=(unshare --cgroup sh -ec 'cd /sys/fs/cgroup; if [ -f cgroup.procs ]; then mkdir -p engine; echo $$ >engine/cgroup.procs; fi; cd /; exec "$@"' -)
}

confined=()
cp "$(dirname "$0")/runsc" /run/runsc
if [[ $engine == podman* ]]; then
	rm -rf /etc/containers # the lab's /etc is its own
	cp -a "$tree/etc/containers" /etc/
	printf '[engine]\ncgroup_manager = "cgroupfs"\nevents_logger = "file"\n' >/etc/containers/containers.conf # there is no systemd here
	if mountpoint -q /sys/fs/cgroup/unified; then umount /sys/fs/cgroup/unified; fi # crun refuses both versions at once
fi
if [[ $engine == podman ]]; then confine_cgroups; fi
mount -t overlay -o "lowerdir=$tree/usr:/usr" usr /usr
if [[ $engine == podman ]]; then
	for dir in lib cache; do mkdir -p "$lab/engine/$dir" && mount --bind "$lab/engine/$dir" "/var/$dir"; done
fi
mount --make-rshared /
cd /
exec "${confined[@]}" "$@"
