"""A daemon whose replies a test scripts, for what a real one does only by accident or not at all."""

import base64
import json
import queue
import re
import socketserver
import ssl
import threading
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler
from urllib.parse import parse_qsl

CUT = object()
"""As a reply or a part of one, closes the connection."""

START = {"type": "start"}


class Raw(bytes):
    """A reply that is sent as it is, head and all. The connection is then closed."""


def output(data, end, stream="stdout"):
    return {"type": stream, "data": base64.b64encode(data).decode(), f"{stream}_offset": end}


def exited(code=0, **more):
    return {"type": "exit", "exit_code": code, **more}


def failure(status, code, **more):
    return status, {"error": f"it failed with {code}", "code": code, **more}


@dataclass
class Request:
    line: str
    query: dict
    headers: dict
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)


class FakeDaemon:
    """Serves a socket's path, or a loopback address. It has one sandbox, "box"."""

    def __init__(self, address, tls=None):
        self.requests, self.events, self.answers = [], queue.Queue(), queue.Queue()
        self._routes = []
        self.on("", failure(404, "not_found"))
        self.on("GET /v1/version", {"api_level": 2})
        self.on("POST /v1/sandboxes$", lambda r: (201, {"id": "box", "instance": "i1", "tied": r.json.get("tied")}))
        self.on("DELETE ", {})
        self.on("GET .*/events", lambda r: iter(self.events.get, None))
        self.on("POST /v1/prompts/", lambda r: self.answers.put((r.line.split("/")[3], r.json)) or {})
        server = socketserver.ThreadingUnixStreamServer if isinstance(address, str) else socketserver.ThreadingTCPServer
        self._server = server(address, _Handler)
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self._server.daemon_threads, self._server.fake = True, self
        self.address = self._server.server_address

    def on(self, pattern, *replies):
        """Scripts the requests that match, in turn; the last reply repeats.

        A reply is JSON, a status with JSON and perhaps headers, the parts of a stream, or a function that gives one.
        """
        self._routes.insert(0, (pattern, list(replies)))

    def seen(self, pattern):
        return [r for r in self.requests if re.match(pattern, r.line)]

    def reply(self, request):
        self.requests.append(request)
        replies = next(replies for pattern, replies in self._routes if re.match(pattern, request.line))
        reply = replies.pop(0) if len(replies) > 1 else replies[0]
        return reply(request) if callable(reply) else reply

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.005,), daemon=True).start()
        return self

    def __exit__(self, *exc_info):
        self.events.put(None)
        self._server.shutdown()
        self._server.server_close()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def handle(self):
        with suppress(ConnectionError, ssl.SSLError):
            super().handle()

    def log_message(self, *args):
        pass

    def _serve(self):
        path, _, query = self.path.partition("?")
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        reply = self.server.fake.reply(Request(f"{self.command} {path}", dict(parse_qsl(query)), self.headers, body))
        if reply is CUT or isinstance(reply, Raw):
            self.wfile.write(b"" if reply is CUT else reply)
            self.close_connection = True
            return
        status, content, *headers = reply if isinstance(reply, tuple) else (200, reply)
        self.send_response(status)
        for header in [("Transfer-Encoding", "chunked"), *headers]:
            self.send_header(*header)
        self.end_headers()
        for part in [content] if isinstance(content, (dict, bytes)) else content:
            if part is CUT:
                self.close_connection = True
                return
            data = part if isinstance(part, bytes) else json.dumps(part).encode() + b"\n"
            self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))
        self.wfile.write(b"0\r\n\r\n")

    do_GET = do_POST = do_PUT = do_DELETE = _serve
