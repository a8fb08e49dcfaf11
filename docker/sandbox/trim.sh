#!/bin/sh
# Finishes the sandbox image once its packages are installed. Runs inside it, as root.
set -eu

# The kernel refuses to run a file whose capabilities the sandbox lacks.
# Without NET_RAW, ping uses an ICMP datagram socket.
setcap -r /usr/bin/ping 2>/dev/null || true

apt-get clean
find /usr/share/doc -type f ! -name copyright -delete
rm -rf /usr/share/info/* /usr/share/locale/* /usr/share/man/* /var/lib/apt/lists/*
find /var/log -type f -delete
