#!/bin/bash
# Starts as the AIO image does: root makes a user, and a server comes up late as that user.
set -eu
if [ -n "${DIE:-}" ]; then
	echo "$DIE" >&2
	exit 3
fi
groupadd --gid "$USER_GID" "$USER"
useradd --create-home --uid "$USER_UID" --gid "$USER_GID" "$USER"
mkdir -p "$WORKSPACE"
chown "$USER:" "$WORKSPACE"
sleep 0.5
exec setpriv --reuid "$USER_UID" --regid "$USER_GID" --clear-groups python3 /opt/gem/server.py
