# shellcheck shell=bash
# The pinned uv, which the machine's own pip fetches once, and the Python that packages are installed for.
# That is the system's where it can be, since the lab's user may be unable to read one in root's home.
# As in the other scripts that fill the cache, exit status 3 means that this machine cannot get something.
readonly cache=${XDG_CACHE_HOME:-$HOME/.cache}/sallyport uv_version=0.14.0
python=$(PATH=/usr/bin:$PATH command -v python3) || { echo "this needs python3" >&2 && exit 3; }
if [[ $(uname -s) != Linux ]]; then python=$(command -v python3); fi
readonly python

pip() {
	"$python" -m pip --version >/dev/null 2>&1 || { echo "this needs pip for $python" >&2 && exit 3; }
	PIP_ROOT_USER_ACTION=ignore "$python" -m pip "$@" --quiet --only-binary :all: >&2 || exit 3
}

uv() {
	local own=$cache/uv-$uv_version new index
	if [[ ! -d $own ]]; then
		mkdir -p "$cache"
		new=$(mktemp -d "$own.XXXXXX")
		pip install --target "$new" "uv==$uv_version"
		publish "$new" "$own"
	fi
	# uv reads none of pip's settings, and would go past a mirror that only those name.
	index=${UV_DEFAULT_INDEX:-${UV_INDEX_URL:-${PIP_INDEX_URL:-$("$python" -m pip config get global.index-url 2>/dev/null || true)}}}
	if [[ -n $index ]]; then local -x UV_DEFAULT_INDEX=$index; fi
	UV_PYTHON=$python UV_PYTHON_DOWNLOADS=never "$own/bin/uv" --quiet --no-cache --system-certs "$@"
}

# digest names its input together with the interpreter's version.
digest() { "$python" -c 'import hashlib, sys; print(hashlib.sha256(sys.version.encode() + sys.stdin.buffer.read()).hexdigest()[:12])'; }

# publish NEW DIRECTORY renames a finished directory, unless another run has made the same meanwhile.
publish() {
	chmod 755 "$1"
	"$python" -c 'import os, sys; os.rename(*sys.argv[1:])' "$1" "$2" 2>/dev/null || { [[ -d $2 ]] && rm -rf "$1"; }
}
