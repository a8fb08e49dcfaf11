"""churn.py COUNT ALLOWED UNLISTED GATEWAY: makes connections of many kinds, and ends them in many ways.

It waits for a line before it starts and before it lets go of the stalled ones, and exits when its input ends.
"""

import collections
import random
import socket
import ssl
import struct
import sys
import time
from concurrent.futures import ThreadPoolExecutor

count, allowed, unlisted, gateway = int(sys.argv[1]), *sys.argv[2:]


def client_hello(name):
    out = ssl.MemoryBIO()
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).wrap_bio(ssl.MemoryBIO(), out, server_hostname=name).do_handshake()
    except ssl.SSLWantReadError:
        return out.read()


here, elsewhere = socket.gethostbyname(allowed), socket.gethostbyname(unlisted)
hello = client_hello(allowed)
get = f"GET / HTTP/1.1\r\nHost: {allowed}\r\n\r\n".encode()
tunnel = f"CONNECT {allowed}:443 HTTP/1.1\r\n\r\n".encode()
# Each is where to connect, what to send, and what a half-closed connection must then receive.
KINDS = [
    ((here, 80), get, b""),
    ((here, 80), get[:20], b""),
    ((here, 443), hello, b"\x16\x03\x03"),
    ((here, 443), hello[:40], b""),
    ((here, 443), client_hello(unlisted), b""),
    ((here, 7000), b"\0marco", b"\0marco"),
    ((here, 7001), b"", b"220 "),
    ((elsewhere, 443), client_hello(unlisted), b""),
    ((gateway, 3128), tunnel + hello, b"HTTP/1.1 200"),
    ((gateway, 3128), f"GET http://{unlisted}/ HTTP/1.1\r\nHost: {unlisted}\r\n\r\n".encode(), b"HTTP/1.1 403"),
]
ENDINGS = ["stalled"] + ["reset"] * 4 + ["closed"] * 5 + ["half-closed"] * 10
stalled = []


def connect(seed):
    choose = random.Random(seed).choice
    (address, sends, want), ending, got = choose(KINDS), choose(ENDINGS), b""
    conn = socket.socket()
    conn.settimeout(30)
    try:
        conn.connect(address)
        conn.sendall(sends)
        if ending == "stalled":
            stalled.append(conn)
            return ending
        if ending == "reset":
            conn.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        if ending == "half-closed":
            conn.shutdown(socket.SHUT_WR)
            while piece := conn.recv(65536):
                got += piece
    except TimeoutError:
        raise
    except OSError:
        pass  # a refusal; the check below knows whether one was due
    conn.close()
    assert ending != "half-closed" or got.startswith(want), (address, sends[:40], got[:80])
    return ending


input("ready\n")
start = time.monotonic()
with ThreadPoolExecutor(16) as pool:
    endings = collections.Counter(pool.map(connect, range(count)))
input(f"{count} connections in {time.monotonic() - start:.1f} s: {dict(endings)}\n")
for conn in stalled:
    conn.close()
sys.stdin.read()
