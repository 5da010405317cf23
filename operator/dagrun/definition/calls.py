"""Finds the DagTemplates that a definition can reach through the `from` of its nodes."""

from collections import deque
from collections.abc import Callable, Iterator

from dagrun.api.base import Json, JsonObject, stored_size

FindTemplate = Callable[[str], JsonObject | None]

MOST_CALLED = 100
# etcd takes 1.5 MiB an object. This leaves room for 256 KiB of annotations and the shortest status.
MAX_SOURCE_BYTES = 1_250_000


class Calls:
    """Collects the called templates one by one, from a caller that may have to wait for each."""

    def __init__(self, spec: Json, template: Json) -> None:
        self.found: dict[str, JsonObject] = {}
        self.missing: list[str] = []
        self._size = 0
        self._pending = deque(dict.fromkeys(_called_by(_overlaid(spec, template))))
        self._known = set(self._pending)

    def wanted(self) -> Iterator[str]:
        """Yields each name to `add`. It stops once a limit is passed, which validation then reports."""
        while self._pending and len(self.found) + len(self.missing) <= MOST_CALLED and self._size <= MAX_SOURCE_BYTES:
            yield self._pending.popleft()

    def add(self, name: str, spec: JsonObject | None) -> None:
        if spec is None:
            self.missing.append(name)
            return
        self.found[name] = spec
        self._size += stored_size(spec)
        fresh = [each for each in dict.fromkeys(_called_by(spec)) if each not in self._known]
        self._known.update(fresh)
        self._pending += fresh


def find_calls(spec: Json, template: Json, find_template: FindTemplate) -> Calls:
    """Looks up every template that the spec can reach."""
    calls = Calls(spec, template)
    for name in calls.wanted():
        calls.add(name, find_template(name))
    return calls


def _map(value: Json) -> JsonObject:
    return value if isinstance(value, dict) else {}


def _overlaid(spec: Json, template: Json) -> JsonObject:
    spec, template = {name: value for name, value in _map(spec).items() if value is not None}, _map(template)
    return {**template, **spec, "templates": _map(template.get("templates")) | _map(spec.get("templates"))}


def _called_by(spec: JsonObject) -> Iterator[str]:
    """Yields the `from` of every node at any depth. The spec need not be valid."""
    bodies = deque([spec, *map(_map, _map(spec.get("templates")).values())])
    seen = set()  # A program's spec may refer to itself.
    while bodies:
        body = bodies.popleft()
        for nodes in (body.get("nodes"), body.get("finally")):
            for node in map(_map, nodes if isinstance(nodes, list) else ()):
                if isinstance(name := node.get("from"), str) and name:
                    yield name
                if "nodes" in node and id(node) not in seen:
                    seen.add(id(node))
                    bodies.append(node)
