"""A relay on loopback between one operator and the real API server, which a test can make misbehave.

It answers only under a secret path, because what it passes on carries the tests' credentials. A token would not do:
none is sent over plain HTTP.
"""

import http.client
import json
import secrets
import socket
import tempfile
import threading
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

from e2e.harness.namespace import Namespace
from e2e.harness.watch import Proxy

_BROKEN = (OSError, http.client.HTTPException)


@dataclass(frozen=True)
class Answer:
    status: int
    body: bytes = b""
    content_type: str = "application/json"
    retry_after: int | None = None


HANG_UP = Answer(0)


def refusal(status: int, reason: str) -> Answer:
    body = {"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": status, "reason": reason}
    return Answer(status, json.dumps(body | {"message": f"{reason}, says the relay"}).encode())


class Call:
    def __init__(self, request: BaseHTTPRequestHandler, upstream: Proxy) -> None:
        data = request.rfile.read(int(request.headers.get("Content-Length", 0)))
        self.body = json.loads(data) if data else None
        self._request = request
        self._upstream = upstream

    def send(self) -> http.client.HTTPConnection:
        request, connection = self._request, self._upstream.connect()
        headers = {name: request.headers[name] for name in ("Accept", "Content-Type") if name in request.headers}
        data = None if self.body is None else json.dumps(self.body, separators=(",", ":"))
        connection.request(request.command, request.path, data, headers)
        return connection

    def forward(self) -> Answer:
        with closing(self.send()) as connection:
            response = connection.getresponse()
            return Answer(response.status, response.read(), response.getheader("Content-Type", "text/plain"))

    def outwait(self) -> Answer:
        """Says nothing until the operator has given up."""
        self._request.rfile.read(1)
        return HANG_UP


class Stream:
    """One open watch."""

    def __init__(self, request: BaseHTTPRequestHandler, resource: str) -> None:
        self.resource = resource
        self.muted = False
        self._request = request
        self._lock = threading.Lock()

    def write(self, line: bytes) -> None:
        with self._lock, suppress(OSError, ValueError):
            self._request.wfile.write(line)

    def expire(self) -> None:
        self.write(json.dumps({"type": "ERROR", "object": json.loads(refusal(410, "Expired").body)}).encode() + b"\n")
        with suppress(OSError):
            self._request.connection.shutdown(socket.SHUT_RDWR)


class Relay:
    def __init__(self, ns: Namespace) -> None:
        self.rules: dict[tuple[str, str], Callable[[Call], Answer]] = {}
        """By method and resource, such as ("PUT", "dagruns"). All other calls are forwarded."""
        self.watch_refusals: list[Answer] = []
        """Each answers one of the next requests for a watch."""
        self._streams: list[Stream] = []
        self._past_events: list[tuple[str, bytes]] = []
        self._prefix = f"/{secrets.token_hex(16)}"
        self._directory = tempfile.TemporaryDirectory(prefix="dagrun-relay-")
        self._upstream = Proxy(ns, Path(self._directory.name))
        self._server = _Server(self._serve)
        threading.Thread(target=self._server.serve_forever, daemon=True).start()
        self.env = {"KUBECONFIG": str(self._write_kubeconfig(ns.name))}
        """For `operators.start`."""

    def mute_watches(self) -> None:
        """The open watches lose every event from now on."""
        for stream in self._streams:
            stream.muted = True

    def expire_watches(self) -> None:
        streams, self._streams = self._streams, []
        for stream in streams:
            stream.expire()

    def repeat_events(self, resource: str, count: int) -> None:
        """Delivers the first events of this resource again."""
        (stream,) = (each for each in self._streams if each.resource == resource)
        for line in [line for each, line in self._past_events if each == resource][:count]:
            stream.write(line)

    def close(self) -> None:
        self._server.shutdown()
        self._server.server_close()
        self._upstream.close()
        self._directory.cleanup()

    def _write_kubeconfig(self, namespace: str) -> Path:
        server = f"http://127.0.0.1:{self._server.server_port}{self._prefix}"
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "relay",
            "clusters": [{"name": "relay", "cluster": {"server": server}}],
            "users": [{"name": "relay", "user": {}}],
            "contexts": [{"name": "relay", "context": {"cluster": "relay", "user": "relay", "namespace": namespace}}],
        }
        path = Path(self._directory.name, "kubeconfig")
        path.write_text(json.dumps(config))
        return path

    def _serve(self, request: BaseHTTPRequestHandler) -> None:
        admitted = request.path.startswith(f"{self._prefix}/")
        request.path = request.path.removeprefix(self._prefix)
        url, call = urlsplit(request.path), Call(request, self._upstream)
        resource = "".join(url.path.partition("/namespaces/")[2].split("/")[1:2])
        if not admitted:
            answer = refusal(401, "Unauthorized")
        elif "watch" in parse_qs(url.query):
            try:
                answer = self.watch_refusals.pop(0)
            except IndexError:
                self._relay_watch(request, call, resource)
                return
        else:
            answer = self.rules.get((request.command, resource), Call.forward)(call)
        if answer is not HANG_UP:
            _begin(request, answer.status, answer.content_type, answer.retry_after)
            request.wfile.write(answer.body)

    def _relay_watch(self, request: BaseHTTPRequestHandler, call: Call, resource: str) -> None:
        with closing(call.send()) as connection:
            response, stream = connection.getresponse(), Stream(request, resource)
            _begin(request, response.status, "application/json")
            self._streams.append(stream)
            while line := response.readline():
                if not stream.muted:
                    self._past_events.append((resource, line))
                    stream.write(line)


def _begin(request: BaseHTTPRequestHandler, status: int, content_type: str, retry_after: int | None = None) -> None:
    request.send_response_only(status)
    request.send_header("Content-Type", content_type)
    if retry_after is not None:
        request.send_header("Retry-After", str(retry_after))
    request.end_headers()


class _Server(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, serve: Callable[[BaseHTTPRequestHandler], None]) -> None:
        def handle(request: BaseHTTPRequestHandler) -> None:
            with suppress(*_BROKEN):
                serve(request)

        methods = {f"do_{method}": handle for method in ("GET", "POST", "PUT", "PATCH", "DELETE")}
        super().__init__(("127.0.0.1", 0), type("Handler", (BaseHTTPRequestHandler,), methods))
