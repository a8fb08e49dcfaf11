"""Stands in for AIO's server: its readiness route, its browser's, a page, and a websocket that echoes once."""

import base64
import hashlib
import http.server
import json
import os

WEBSOCKET_GUID = "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"  # RFC 6455
SCRIPT = """
const socket = new WebSocket(`ws://${location.host}/v1/shell/ws`);
socket.onopen = async () => socket.send((await (await fetch("/v1/sandbox")).json()).data);
socket.onmessage = (event) => (document.title = `echo: ${event.data}`);
"""
ABOUT = f"uid {os.getuid()} in {os.environ['WORKSPACE']} at {os.environ['TZ']}"
PAGES = {
    "/": ("text/html", '<link rel="icon" href="data:,"><body><script src="/static/page.js"></script>'),
    "/static/page.js": ("text/javascript", SCRIPT),
    "/v1/sandbox": (
        "application/json",
        json.dumps({"success": True, "data": ABOUT, "home_dir": "/home/gem", "version": "1"}),
    ),
}
# Chromium's own sandbox cannot start under the default seccomp profile.
BROWSER = "/cdp/json/version"
if os.environ.get("BROWSER_NO_SANDBOX") == "--no-sandbox":
    PAGES[BROWSER] = ("application/json", '{"Browser": "stand-in"}')


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        if self.path == "/v1/shell/ws":
            return self.echo()
        if self.path not in PAGES:
            return self.send_error(502 if self.path == BROWSER else 404)
        kind, body = PAGES[self.path]
        self.send_response(200)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", len(body))
        self.end_headers()
        self.wfile.write(body.encode())

    def echo(self):
        digest = hashlib.sha1((self.headers["Sec-WebSocket-Key"] + WEBSOCKET_GUID).encode()).digest()
        self.send_response(101)
        self.send_header("Connection", "Upgrade")
        self.send_header("Upgrade", "websocket")
        self.send_header("Sec-WebSocket-Accept", base64.b64encode(digest).decode())
        self.end_headers()
        kind, length, *mask = self.rfile.read(6)  # a frame of under 126 bytes
        text = bytes(b ^ mask[i % 4] for i, b in enumerate(self.rfile.read(length & 127)))
        self.wfile.write(bytes([kind, len(text)]) + text + b"\x88\x00")
        self.rfile.read(1)
        self.close_connection = True


http.server.ThreadingHTTPServer(("", 8080), Handler).serve_forever()
