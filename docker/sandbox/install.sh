#!/bin/sh
# Turns a minimal Debian into the sandbox image. Runs inside it, as root.
set -eu

cat >/etc/dpkg/dpkg.cfg.d/small <<'CONF'
force-unsafe-io
path-exclude /usr/share/doc/*
path-include /usr/share/doc/*/copyright
path-exclude /usr/share/info/*
path-exclude /usr/share/locale/*
path-exclude /usr/share/man/*
CONF

export DEBIAN_FRONTEND=noninteractive
apt-get -q -o Acquire::Languages=none update
apt-get -q -y --no-install-recommends install \
	bash bind9-dnsutils ca-certificates curl git iproute2 iputils-ping \
	netcat-openbsd nodejs openssh-client procps python3

# The kernel refuses to run a file whose capabilities the sandbox lacks.
# Without NET_RAW, ping uses an ICMP datagram socket.
setcap -r /usr/bin/ping 2>/dev/null || true

apt-get clean
find /usr/share/doc -type f ! -name copyright -delete
rm -rf /usr/share/info/* /usr/share/locale/* /usr/share/man/* /var/lib/apt/lists/*
find /var/log -type f -delete
