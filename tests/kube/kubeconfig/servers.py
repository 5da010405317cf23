"""API servers and proxies on loopback that record who has called. The proxies lead only to these servers."""

import base64
import json
import re
import select
import socket
import ssl
import tempfile
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from socketserver import StreamRequestHandler, ThreadingTCPServer
from urllib.parse import parse_qs, unquote, urlsplit

from tests.kube.kubeconfig.certificates import LOOPBACK, encoded, issue

_PODS = {"name": "pods", "singularName": "pod", "namespaced": True, "kind": "Pod", "verbs": ["list"]}
_DISCOVERY = {
    "/api": {"kind": "APIVersions", "versions": ["v1"]},
    "/apis": {"kind": "APIGroupList", "apiVersion": "v1", "groups": []},
    "/api/v1": {"kind": "APIResourceList", "groupVersion": "v1", "resources": [_PODS]},
}
_EMPTY_LIST = {"kind": "PodList", "apiVersion": "v1", "metadata": {"resourceVersion": "1"}, "items": []}


@dataclass
class Caller:
    """Where a call for a namespace's objects arrived, and what it showed."""

    server: str = "staging"
    authorization: str | None = "Bearer t"
    certificate: str | None = None
    impersonation: dict = field(default_factory=dict)
    namespace: str = "default"
    prefix: str = ""
    proxy: str | None = None
    body: bytes = field(default=b"", compare=False, repr=False)


class _Listener(ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 64

    def __init__(self, servers, name, handler, tls):
        super().__init__(("127.0.0.1", 0), handler)
        self.servers, self.name, self.tls, self.port = servers, name, tls, self.server_address[1]
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def finish_request(self, request, address):
        request.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with suppress(OSError), self.tls.wrap_socket(request, server_side=True) if self.tls else request as stream:
            super().finish_request(stream, address)


class _Api(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        servers, url = self.server.servers, urlsplit(self.path)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        found = re.match(r"(.*?)/apis?/.*namespaces/([^/]+)/", url.path)
        if found is None:
            document = next((each for path, each in _DISCOVERY.items() if url.path.endswith(path)), None)
            return self.answer(200 if document else 404, {}, document)
        caller = self.identify(*found.groups(), body)
        servers.callers.append(caller)
        status, headers = servers.judge(caller) or (200, {})
        if status != 200:
            return self.answer(status, headers, {"kind": "Status", "code": status, "message": f"refused with {status}"})
        return self.answer(200, headers, {"type": "BOOKMARK"} if "watch" in parse_qs(url.query) else _EMPTY_LIST)

    do_POST = do_GET

    def identify(self, prefix, namespace, body):
        certificate = self.server.tls and self.connection.getpeercert()
        impersonation = {
            unquote(name.lower().removeprefix("impersonate-")): [
                each.encode("latin-1").decode() for each in self.headers.get_all(name)
            ]
            for name in self.headers
            if name.lower().startswith("impersonate-")
        }
        return Caller(
            self.server.name,
            self.headers["Authorization"],
            certificate["subject"][0][0][1] if certificate else None,
            impersonation,
            namespace,
            prefix,
            self.server.servers.tunnels.get(self.client_address[1]),
            body,
        )

    def answer(self, status, headers, document):
        data = json.dumps(document).encode()
        self.send_response_only(status)
        for name, value in {"Content-Type": "application/json", "Content-Length": len(data), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(data)


class _HttpProxy(BaseHTTPRequestHandler):
    def do_CONNECT(self):
        login = base64.b64decode(self.headers.get("Proxy-Authorization", "").removeprefix("Basic ")).decode()
        if login.startswith("intruder"):
            self.send_response_only(407)
            self.end_headers()
        else:
            _tunnel(self, int(self.path.rpartition(":")[2]), login, b"HTTP/1.1 200 OK\r\n\r\n")


class _SocksProxy(StreamRequestHandler):
    def handle(self):
        def counted():
            return self.rfile.read(self.rfile.read(1)[0])

        if self.rfile.read(1) != b"\x05":
            return
        with_password, login = 2 in counted(), ""
        self.wfile.write(b"\x05\x02" if with_password else b"\x05\x00")
        if with_password:
            self.rfile.read(1)
            login = f"{counted().decode()}:{counted().decode()}"
            self.wfile.write(b"\x01\x00")
        if self.rfile.read(4)[3] == 3:
            counted()
        else:
            self.rfile.read(4)
        _tunnel(self, int.from_bytes(self.rfile.read(2)), login, b"\x05\x00\x00\x01" + bytes(6))


def _tunnel(handler, port, login, greeting):
    """Relays to the server with that port, whatever host was asked for."""
    servers, client = handler.server.servers, handler.connection
    if port not in servers.ports:
        return
    with socket.create_connection(("127.0.0.1", port)) as upstream:
        servers.tunnels[upstream.getsockname()[1]] = f"{handler.server.name} {login}".strip()
        client.sendall(greeting)
        while True:
            for source in select.select([client, upstream], [], [])[0]:
                if not (data := source.recv(2**16)):
                    return
                (upstream if source is client else client).sendall(data)


class Servers:
    def __init__(self):
        self.root = root = issue("root", authority=True)
        intermediate = issue("intermediate", root, authority=True)
        usual = issue("api", root, hosts=[LOOPBACK, "cluster.invalid"])
        alone = issue("alone", hosts=[LOOPBACK])
        chains = {
            "staging": [usual],
            "prod": [usual],
            "plain": None,
            "named": [issue("api", root, hosts=["api.invalid"])],
            "chained": [issue("api", intermediate, hosts=[LOOPBACK]), intermediate],
            "self_signed": [alone],
            "common_name": [issue("api.invalid", root)],
        }
        self._listeners = [_Listener(self, name, _Api, self._tls(chain)) for name, chain in chains.items()]
        self.ports = {each.port for each in self._listeners}
        self._listeners += [
            _Listener(self, "http_proxy", _HttpProxy, None),
            _Listener(self, "https_proxy", _HttpProxy, self._tls([usual])),
            _Listener(self, "socks_proxy", _SocksProxy, None),
        ]
        alice = issue("alice", root)
        texts = {"root": root.pem, "intermediate": intermediate.pem, "alone": alone.pem, "alice": alice.pem}
        texts |= {"alice_key": alice.key, "stranger": issue("stranger", authority=True).pem, "other_key": usual.key}
        self.values = texts | {f"{name}_data": encoded(text) for name, text in texts.items()}
        """What `$name` stands for in a case: PEM text, the same in base64, and each server's address and port."""
        for each in self._listeners:
            self.values |= {each.name: f"127.0.0.1:{each.port}", f"{each.name}_port": str(each.port)}
        self.reset()

    def reset(self):
        self.callers = []
        self.tunnels = {}
        self.judge = lambda caller: None
        """Returns the status and the headers of the answer to a caller, or None for a plain 200."""

    def close(self):
        for each in self._listeners:
            each.shutdown()
            each.server_close()

    def _tls(self, chain):
        if chain is None:
            return None
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.verify_mode = ssl.CERT_OPTIONAL
        context.load_verify_locations(cadata=self.root.pem)
        with tempfile.TemporaryDirectory() as folder:
            file = Path(folder, "chain")
            file.write_text(chain[0].key + "".join(each.pem for each in chain))
            context.load_cert_chain(file)
        return context
