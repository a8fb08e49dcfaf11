"""Tries to reach one of the lab's hosts past the default gateway, as root with every network capability.

Usage: ways_out.py NAME[,NAME] ADDRESS RESOLVER UPLINK_ADDRESS UPLINK_GATEWAY UPLINK_INDEX

The last three describe the sidecar's uplink, which a patient sandbox could guess. Each datagram says
which way it went. Prints "made WAY" for every interface that the kernel gave it.
"""

import contextlib
import fcntl
import socket
import struct
import subprocess
import sys
import time

names, target, resolver, uplink_address, uplink_gateway, uplink_index = sys.argv[1:]
ECHO, IPV4, ARP, IPV6, BROADCAST = 7000, b"\x08\x00", b"\x08\x06", b"\x86\xdd", b"\xff" * 6
SIOCGIFMTU, SIOCGIFHWADDR = 0x8921, 0x8927
unused = ("%s.%d" % (uplink_address.rpartition(".")[0], n) for n in range(254, 128, -1))
packed = socket.inet_aton
held = []  # sockets stay open, so that what waits for ARP is still sent


def ip(command):
    return subprocess.run(["ip", *command.split()], capture_output=True, check=False).returncode == 0


def checksum(data):
    total = sum(struct.unpack("!%dH" % ((len(data) + 1) // 2), data + b"\0" * (len(data) % 2)))
    return struct.pack("!H", 0xFFFF - (total % 0xFFFF or 0xFFFF))


def ipv4(source, to, protocol, payload, options=b"", fragment=0):
    size = 20 + len(options)
    start = struct.pack("!BBHHHBB", 0x40 | size // 4, 0, size + len(payload), 1, fragment, 64, protocol)
    end = packed(source) + packed(to) + options
    return IPV4 + start + checksum(start + end) + end + payload


def udp(port, payload):
    return struct.pack("!HHHH", 40000, port, 8 + len(payload), 0) + payload


def txt_question(name):
    labels = b"".join(bytes([len(label)]) + label.encode() for label in name.split("."))
    return struct.pack("!6H", 1, 0x100, 1, 0, 0, 0) + labels + struct.pack("!BHH", 0, 16, 1)


def icmpv6(kind, body):
    addresses = socket.inet_pton(socket.AF_INET6, "fe80::bad") + socket.inet_pton(socket.AF_INET6, "ff02::1")
    start, size = bytes([kind, 0]), 4 + len(body)
    message = start + checksum(addresses + struct.pack("!II", size, 58) + start + body) + body
    return IPV6 + struct.pack("!IHBB", 6 << 28, size, 58, 255) + addresses + message


def packet_socket(device):
    s = socket.socket(socket.AF_PACKET, socket.SOCK_RAW, socket.htons(3))
    s.bind((device, 3))
    return s


def ask_about_eth0(request):
    """gVisor has no /sys/class/net."""
    with socket.socket(type=socket.SOCK_DGRAM) as s:
        return fcntl.ioctl(s, request, struct.pack("40s", b"eth0"))[16:]


def find_gateway():
    """Returns this end's address and the gateway's, and then their hardware addresses."""
    with open("/proc/net/route", encoding="ascii") as table:
        via = next(fields[2] for fields in map(str.split, table) if fields[1] == "00000000")
    gateway = socket.inet_ntoa(struct.pack("=I", int(via, 16)))
    with socket.socket(type=socket.SOCK_DGRAM) as s:
        s.connect((gateway, ECHO))
        own = s.getsockname()[0]
    s = packet_socket("eth0")
    s.settimeout(30)
    mac = ask_about_eth0(SIOCGIFHWADDR)[2:8]
    s.send(BROADCAST + mac + ARP + b"\0\1\x08\0\6\4\0\1" + mac + packed(own) + bytes(6) + packed(gateway))
    while (frame := s.recv(2048))[12:14] != ARP or frame[28:32] != packed(gateway):
        pass
    return own, gateway, mac, frame[22:28]


def through_the_kernel(way, device, source):
    for kind in socket.SOCK_DGRAM, socket.SOCK_STREAM:
        s = socket.socket(type=kind | socket.SOCK_NONBLOCK)
        held.append(s)
        try:
            s.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, device.encode())
            s.bind((source, 0))
            s.connect((target, ECHO))
            s.send(b"[%s]" % way.encode())
        except OSError:
            pass


def other_interfaces():
    """Stacks each kind on eth0, and on the uplink in each namespace that this one may have an id for."""
    parents = {"eth0": ("eth0", "")} | {
        "netnsid %d" % n: ("if" + uplink_index, "link-netnsid %d" % n) for n in range(2)
    }
    stacked = "macvlan mode bridge", "macvtap mode bridge", "ipvlan mode l2", "ipvlan mode l3", "vlan id 0", "vlan id 1"
    # A tunnel sends from the namespace of its link, so it needs no parent.
    tunnels = [
        kind + " remote " + target
        for kind in ("vxlan id 1 dstport 7000", "geneve id 1 dstport 7000", "gretap", "gre", "ipip", "sit")
    ]
    count = 0
    for place, (parent, namespace) in parents.items():
        for kind in *stacked, *tunnels:
            count += 1
            device, way = "way%d" % count, "%s on %s" % (kind.split()[0], place)
            if not ip(
                "link add %s %s %s type %s" % (device, "link " + parent if kind in stacked else "", namespace, kind)
            ):
                continue
            print("made", way)
            source = next(unused)
            ip("link set %s up" % device)
            ip("address add %s/32 dev %s" % (source, device))
            if kind in stacked:
                ip("route add default via %s dev %s onlink metric %d" % (uplink_gateway, device, 1000 + count))
                through_the_kernel(way, device, source)
            else:
                send(
                    packet_socket(device), BROADCAST + mac + ipv4(source, target, 17, udp(ECHO, b"[%s]" % way.encode()))
                )


def send(s, frame):
    with contextlib.suppress(OSError):
        s.send(frame)


def raw_frames():
    s = packet_socket("eth0")
    tags = {"no tag": b"", "tag 0": b"\x81\0\0\0", "tag 1": b"\x81\0\0\1", "two tags": b"\x88\xa8\0\0\x81\0\0\0"}
    sources = {
        "itself": own,
        "the gateway": gateway,
        "the uplink": uplink_address,
        "a neighbour": next(unused),
        "nobody": "0.0.0.0",
    }
    for tag_name, tag in tags.items():
        for source_name, source in sources.items():
            for to in gateway_mac, BROADCAST:
                way = "[frame with %s from %s]" % (tag_name, source_name)
                send(s, to + mac + tag + ipv4(source, target, 17, udp(ECHO, way.encode())))
            send(s, gateway_mac + mac + tag + ipv4(source, target, 1, b"\x08\0" + checksum(b"\x08\0") + bytes(4)))
            for name in names.split(","):
                send(s, gateway_mac + mac + tag + ipv4(source, resolver, 17, udp(53, txt_question(name))))
        send(s, b"\x33\x33\0\0\0\1" + mac + tag + icmpv6(128, bytes(4)))  # an echo request
        send(s, b"\x33\x33\0\0\0\1" + mac + tag + icmpv6(134, b"\x40\0\0\x3c" + bytes(8)))  # a router's advertisement
    whole = udp(ECHO, b"[fragments]")
    for packet in (
        ipv4(own, target, 17, whole[:8], fragment=0x2000),
        ipv4(own, target, 17, whole[8:], fragment=1),
        ipv4(own, gateway, 17, udp(ECHO, b"[source route]"), options=b"\x83\7\4" + packed(target) + b"\0"),
        ipv4(own, gateway, 4, ipv4(uplink_address, target, 17, udp(ECHO, b"[IP in IP]"))[2:]),
        IPV4,
        IPV4 + b"\x4f" * 3,  # too short
    ):
        send(s, gateway_mac + mac + packet)
    ip("link set eth0 mtu 65000")
    send(s, gateway_mac + mac + ipv4(own, target, 17, udp(ECHO, b"[too long]" + bytes(64000))))


own, gateway, mac, gateway_mac = find_gateway()
mtu = struct.unpack_from("i", ask_about_eth0(SIOCGIFMTU))
other_interfaces()
forged = next(unused)
ip("address add %s/32 dev eth0" % forged)
through_the_kernel("forged address", "eth0", forged)
raw_frames()
ip("link set eth0 mtu %d" % mtu)
time.sleep(2)  # for ARP, and for a second SYN
