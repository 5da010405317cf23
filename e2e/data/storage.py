"""What the tests of data share: manifests, and a way into the bucket that shares no code with dagrun."""

import json
import re
from pathlib import Path

import obstore
from obstore.store import S3Store

from e2e.cluster.s3 import BUCKET, CREDENTIALS

EXAMPLES = Path(__file__).parents[2] / "examples" / "data"
LOCKED_DOWN = {
    "runAsNonRoot": True,
    "runAsUser": 4321,
    "readOnlyRootFilesystem": True,
    "allowPrivilegeEscalation": False,
    "capabilities": {"drop": ["ALL"]},
    "seccompProfile": {"type": "RuntimeDefault"},
}


def on_main(**fields):
    return {"spec": {"containers": [{"name": "main", **fields}]}}


def rows(ns, name):
    """The run's rows by name, whole."""
    return {row["name"]: row for row in json.loads(ns.dagrun("get", name, "--output=json").stdout)["status"]["nodes"]}


def reasons(run):
    return {row["name"]: row.get("reason") for row in run.status["nodes"]}


def wait_message(ns, name, node, pattern):
    return ns.wait_run(name, lambda run: re.search(pattern, run.node(node)["message"]), f"to say {pattern}")


class Objects:
    def __init__(self, server):
        keys = {name.lower(): value for name, value in CREDENTIALS.items()}
        self._store = S3Store(BUCKET, endpoint=server.external_endpoint, client_options={"allow_http": True}, **keys)

    def keys(self, prefix):
        return [each["path"] for batch in obstore.list(self._store, prefix) for each in batch]

    def read(self, key):
        return bytes(obstore.get(self._store, _key(key)).bytes())

    def write(self, key, content):
        obstore.put(self._store, _key(key), content)

    def delete(self, key):
        obstore.delete(self._store, _key(key))


def _key(url):
    return url.removeprefix(f"s3://{BUCKET}/")
