# shellcheck shell=bash
# For the scripts that run mmdebstrap with the machine's own apt configuration.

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
