"""The model API server. A stored object never changes: each write makes a new one with the next resourceVersion."""

import re
from collections import defaultdict

from dagrun.kube.api import ApiError
from dagrun.kube.kinds import CLAIM, EVENT, JOB, LIMIT_RANGE, POD, QUOTA, REVISION, RUN, SECRET, STORE, TEMPLATE
from tests.simulator.clock import stamp

_SERVED = RUN, QUOTA, STORE, TEMPLATE, JOB, POD, EVENT, CLAIM, LIMIT_RANGE, REVISION, SECRET
KINDS = {kind.plural: kind for kind in _SERVED}
GRACE = 30
_PATH = re.compile(r"/(?:api/v1|apis/[^/]+/[^/]+)(?:/namespaces/([^/]+))?/([^/]+)(?:/([^/]+))?(?:/([^/]+))?")
_TERM = re.compile(r"([^,=! ]+)(?: in \(([^)]*)\)|(!?=)([^,]*))?")
_FIELDS = {
    "type": lambda body: body["type"],
    "status.phase": lambda body: body["status"]["phase"],
    "status.successful": lambda body: str(body["status"].get("succeeded", 0)),
}


def parse(path):
    namespace, plural, name, subresource = _PATH.fullmatch(path).groups()
    return KINDS[plural], namespace, name, subresource


def merged(body, changes):
    """A JSON merge patch."""
    result = dict(body)
    for key, value in changes.items():
        if value is None:
            result.pop(key, None)
        else:
            result[key] = merged(result.get(key) or {}, value) if isinstance(value, dict) else value
    return result


def key_of(body):
    return body["metadata"]["namespace"], body["metadata"]["name"]


def uid_of(body):
    return body["metadata"]["uid"]


def version_of(body):
    return int(body["metadata"]["resourceVersion"])


def table_of(bodies):
    """The objects as a Table, with the one column that the operator reads."""
    rows = [
        {"cells": [each.get("status", {}).get("phase")], "object": {"metadata": each["metadata"]}} for each in bodies
    ]
    return {"columnDefinitions": [{"name": "Phase"}], "rows": rows}


def _selected(bodies, selector, read):
    for name, options, operator, value in _TERM.findall(selector):
        wanted = options.split(",") if options else [value] if operator else [None]
        bodies = [body for body in bodies if (read(body, name) in wanted) == bool(options or operator == "=")]
    return bodies


class Server:
    def __init__(self, now):
        self.version = 1
        self.objects = defaultdict(dict)
        self.listeners = []
        """Each is called with the kind, the change and the object."""
        self._now = now

    def get(self, kind, key):
        return self.objects[kind].get(key)

    def all(self, kind, namespace=None):
        return [body for key, body in self.objects[kind].items() if namespace in (None, key[0])]

    def create(self, kind, namespace, body):
        name = body["metadata"].get("name") or f"{body['metadata']['generateName']}{self.version:05}"
        if self.get(kind, (namespace, name)):
            raise ApiError(409, "AlreadyExists", f"{kind.plural} {name} already exists")
        given = {"name": name, "namespace": namespace, "uid": f"u{self.version}", "generation": 1}
        metadata = body["metadata"] | given | {"creationTimestamp": stamp(self._now())}
        return self._commit(kind, "ADDED", {"status": {}} | body | {"metadata": metadata})

    def patch(self, kind, key, changes):
        return self.replace(kind, merged(self._need(kind, key), changes))

    def replace(self, kind, body):
        old = self._need(kind, key_of(body))
        if body == old:
            return old
        if kind is RUN and "deletionTimestamp" in body["metadata"] and not body["metadata"]["finalizers"]:
            return self._commit(kind, "DELETED", body)
        generation = old["metadata"]["generation"] + (body.get("spec") != old.get("spec"))
        return self._commit(kind, "MODIFIED", body | {"metadata": body["metadata"] | {"generation": generation}})

    def delete(self, kind, key):
        """A pod, and a run with a finalizer, only get their mark here. Others let them go."""
        body = self._need(kind, key)
        if kind is RUN and body["metadata"].get("finalizers"):
            self.patch(kind, key, {"metadata": {"deletionTimestamp": stamp(self._now())}})
        elif kind is not POD:
            self.remove(kind, key)
        elif "deletionTimestamp" not in body["metadata"]:
            runs = "nodeName" in body["spec"] and body["status"]["phase"] in ("Pending", "Running")
            grace = GRACE if runs else 0
            mark = {"deletionTimestamp": stamp(self._now() + grace), "deletionGracePeriodSeconds": grace}
            self.patch(kind, key, {"metadata": mark})

    def remove(self, kind, key):
        self._commit(kind, "DELETED", self._need(kind, key))

    def serve(self, method, path, query, body):
        kind, namespace, name, subresource = parse(path)
        key = namespace, name
        if method == "POST":
            return self.create(kind, namespace, body)
        if name is None:
            items = self._list(kind, namespace, query or {})
            for item in items if method == "DELETE" else ():
                self.delete(kind, key_of(item))
            listed = table_of(items) if "includeObject" in (query or {}) else {"items": items}
            return {"metadata": {"resourceVersion": str(self.version)}} | listed
        current = self._need(kind, key)
        if method == "GET":
            return "the last line of the log" if subresource == "log" else current
        expected = body.get("preconditions") or body.get("metadata") or {}
        if any(expected.get(field) not in (None, current["metadata"][field]) for field in ("uid", "resourceVersion")):
            raise ApiError(409, "Conflict", f"{kind.plural} {name} has been modified")
        if method == "DELETE":
            return self.delete(kind, key)
        if method == "PUT":
            return self.replace(kind, current | {"status": body["status"]})
        return self.patch(kind, key, body)

    def _list(self, kind, namespace, query):
        items = sorted(self.all(kind, namespace), key=key_of)
        items = _selected(
            items, query.get("labelSelector", ""), lambda body, name: body["metadata"].get("labels", {}).get(name)
        )
        return _selected(items, query.get("fieldSelector", ""), lambda body, name: _FIELDS[name](body))

    def _need(self, kind, key):
        if body := self.get(kind, key):
            return body
        raise ApiError(404, "NotFound", f"{kind.plural} {key[1]} not found")

    def _commit(self, kind, change, body):
        self.version += 1
        body = body | {"metadata": body["metadata"] | {"resourceVersion": str(self.version)}}
        if change == "DELETED":
            del self.objects[kind][key_of(body)]
        else:
            self.objects[kind][key_of(body)] = body
        for listener in self.listeners:
            listener(kind, change, body)
        return body
