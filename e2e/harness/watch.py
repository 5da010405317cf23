"""Live copies of a namespace's objects, with every change that they went through.

They read through `kubectl proxy`, which knows every kind of credential and shares no code with the operator.
"""

import http.client
import json
import socket
import subprocess
import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from e2e.cluster.daemon import poll
from e2e.harness.commands import TIMEOUT, Commands, tied

_GROUPS = {
    "apis/dagrun.dev/v1alpha1": ("dagruns", "dagquotas", "dagstores", "dagtemplates", "crondagruns"),
    "apis/batch/v1": ("jobs",),
    "apis/apps/v1": ("controllerrevisions", "deployments"),
    "apis/coordination.k8s.io/v1": ("leases",),
}
_BROKEN = (OSError, http.client.HTTPException, json.JSONDecodeError)


def version_of(item: dict) -> int:
    # Clusters on etcd number the changes of all kinds in one sequence.
    return int(item["metadata"]["resourceVersion"])


class Proxy:
    def __init__(self, commands: Commands, directory: Path) -> None:
        self._socket = directory / "proxy.sock"
        command = tied("kubectl", "proxy", f"--unix-socket={self._socket}")
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        self._process = subprocess.Popen(command, env=commands.env, **quiet)
        poll(self._socket.exists, "kubectl proxy", TIMEOUT)

    def connect(self) -> http.client.HTTPConnection:
        connection = http.client.HTTPConnection("localhost")
        connection.sock = socket.socket(socket.AF_UNIX)
        connection.sock.connect(str(self._socket))
        return connection

    def close(self) -> None:
        self._process.kill()
        self._process.wait()


@dataclass(frozen=True)
class Change:
    item: dict
    deleted: bool
    earliest: float
    latest: float
    """Its place among all changes of the cluster. The two differ only if it happened while the watch was broken."""


class Watch:
    def __init__(self, proxy: Proxy, namespace: str, resource: str, changed: threading.Condition) -> None:
        group = next((group for group, resources in _GROUPS.items() if resource in resources), "api/v1")
        self.changes: list[Change] = []
        self.items: dict[str, dict] = {}
        """By name."""
        self._path = f"/{group}/namespaces/{namespace}/{resource}"
        self._proxy = proxy
        self._changed = changed
        self._closed = threading.Event()
        self._stream: socket.socket | None = None
        self._version = 0
        self._absorb(self._list())
        threading.Thread(target=self._follow, daemon=True).start()

    def sync(self) -> None:
        """Returns when this copy is at least as new as the cluster was at the call."""
        listing = self._list()
        listed = {item["metadata"]["uid"]: version_of(item) for item in listing["items"]}

        def caught_up() -> bool:
            kept = (item for item in self.items.values() if item["metadata"]["uid"] not in listed)
            no_ghosts = all(version_of(item) > version_of(listing) for item in kept)
            return no_ghosts and self._version >= max(listed.values(), default=0)

        with self._changed:
            assert self._changed.wait_for(caught_up, TIMEOUT), f"the watch of {self._path} does not catch up"

    def close(self) -> None:
        self._closed.set()
        if self._stream:
            with suppress(OSError):
                self._stream.shutdown(socket.SHUT_RDWR)

    @contextmanager
    def _get(self, query: str = "", opened: Callable | None = None) -> Iterator[http.client.HTTPResponse]:
        with closing(self._proxy.connect()) as connection:
            if opened:
                opened(connection.sock)
            connection.request("GET", self._path + query)
            response = connection.getresponse()
            if response.status != 200:
                raise OSError(f"GET {self._path}: {response.status} {response.read().decode()}")
            yield response

    def _list(self) -> dict:
        with self._get() as response:
            return json.load(response)

    def _follow(self) -> None:
        expired = False
        while not self._closed.is_set():
            try:
                if expired:
                    self._absorb(self._list())
                expired = self._read_stream()
            except _BROKEN:
                self._closed.wait(0.2)

    def _read_stream(self) -> bool:
        """Whether the server no longer has the changes that come next."""
        query = f"?watch=true&resourceVersion={self._version}"
        with self._get(query, lambda stream: setattr(self, "_stream", stream)) as response:
            while not self._closed.is_set() and (line := response.readline()):
                event = json.loads(line)
                if event["type"] == "ERROR":
                    return True
                version = version_of(event["object"])
                self._record([Change(event["object"], event["type"] == "DELETED", version, version)], version)
        return False

    def _absorb(self, listing: dict) -> None:
        gap = self._version + 0.5
        uids = {item["metadata"]["uid"] for item in listing["items"]}
        gone = [item for item in self.items.values() if item["metadata"]["uid"] not in uids]
        new = sorted((item for item in listing["items"] if version_of(item) > self._version), key=version_of)
        changes = [Change(item, True, gap, version_of(listing)) for item in gone]
        self._record(changes + [Change(item, False, gap, version_of(item)) for item in new], version_of(listing))

    def _record(self, changes: list[Change], version: int) -> None:
        with self._changed:
            for change in changes:
                self.changes.append(change)
                if change.deleted:
                    self.items.pop(change.item["metadata"]["name"], None)
                else:
                    self.items[change.item["metadata"]["name"]] = change.item
            self._version = version
            self._changed.notify_all()
