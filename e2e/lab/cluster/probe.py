"""Tries each target at once, and prints the names of those that answered as themselves."""

import json
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

seconds, targets = float(sys.argv[1]), json.loads(sys.argv[2])


def answers(target):
    host, port = target["Addr"].rsplit(":", 1)
    if target["Network"] == "icmp":
        ping = ["ping", "-c1", f"-W{seconds}", host]
        try:
            return subprocess.run(ping, capture_output=True, check=False).returncode == 0
        except OSError:
            return False
    kind = socket.SOCK_DGRAM if target["Network"] == "udp" else socket.SOCK_STREAM
    try:
        with socket.socket(socket.AF_INET, kind) as s:
            s.settimeout(seconds)
            s.connect((host, int(port)))
            s.sendall(bytes.fromhex(target["Send"]))
            return bytes.fromhex(target["Reply"]) in s.recv(4096)
    except OSError:
        return False


with ThreadPoolExecutor(len(targets)) as pool:
    print(json.dumps([t["Name"] for t, reached in zip(targets, pool.map(answers, targets), strict=True) if reached]))
