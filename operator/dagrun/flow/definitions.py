"""Finds the definition in a document, and the DagTemplate among the input files that completes it."""

from collections.abc import Callable, Iterator, Sequence

from dagrun.api.base import Json, JsonObject
from dagrun.api.names import CLUSTER_PREFIX
from dagrun.api.node_paths import inner_prefix
from dagrun.definition.calls import find_calls
from dagrun.definition.problems import InvalidDefinitionError, Path, Problem
from dagrun.definition.rules.structure import edges_of
from dagrun.flow.files import Document

# With the start of the `from` that names one.
TEMPLATE_KINDS = {"DagTemplate": "", "ClusterDagTemplate": CLUSTER_PREFIX}
_NODE_LISTS = ("nodes", "finally")


class Templates:
    """Looks up DagTemplates by name among some documents."""

    def __init__(self, documents: Sequence[Document]) -> None:
        self._by_name: dict[str, list[Document]] = {}
        for each in documents:
            if each.kind in TEMPLATE_KINDS:
                self._by_name.setdefault(TEMPLATE_KINDS[each.kind] + each.name, []).append(each)

    @property
    def has_any(self) -> bool:
        return bool(self._by_name)

    def finder(self, user: Document) -> Callable[[str], JsonObject | None]:
        """Returns `find` for one document, in the form that the checks take."""
        return lambda name: self.find(name, user)

    def find(self, name: object, user: Document) -> JsonObject | None:
        """Returns the spec of the named DagTemplate as the document `user` would see it, or None.

        As after `kubectl apply`, the last one counts. An object without a namespace may land in any.
        """
        for each in reversed(self._by_name.get(name, []) if isinstance(name, str) else []):
            if each.namespace == user.namespace or not (each.namespace and user.namespace):
                return each.body.get("spec") or {}
        return None

    def missing_for(self, document: Document) -> str | None:
        """Returns the name of a template that the document needs, and that is not among the documents."""
        spec = run_spec(document)
        template = self.find(spec.get("from"), document)
        if template is None and isinstance(spec.get("from"), str):
            return str(spec["from"])
        return next(iter(find_calls(spec, template, self.finder(document)).missing), None)


def _spec_path(document: Document) -> tuple[str, ...]:
    return ("spec", "runTemplate", "spec") if document.kind == "CronDagRun" else ("spec",)


def run_spec(document: Document) -> JsonObject:
    """Returns the part of a DagRun, DagTemplate or CronDagRun that holds the definition; empty if it is malformed."""
    spec = document.body
    for key in _spec_path(document):
        spec = spec[key] if isinstance(spec.get(key), dict) else {}
    return spec


def edges_in(document: Document, templates: Templates) -> dict[str, tuple[str, ...]]:
    """Returns each node's dependencies. Raises InputError unless the names and dependencies are valid."""
    spec = run_spec(document)
    try:
        return edges_of(spec, templates.find(spec.get("from"), document))
    except InvalidDefinitionError as error:
        path = _spec_path(document)
        raise document.error(Problem(path + each.path[1:], each.message) for each in error.problems) from None


def sub_graphs_in(document: Document, templates: Templates) -> Iterator[tuple[str, dict[str, tuple[str, ...]]]]:
    """Yields the path and the edges of each sub-graph that is among the files, once however often it is called."""
    own = run_spec(document)
    base = templates.find(own.get("from"), document) or {}
    spec = {**base, **own, "templates": _map(base.get("templates")) | _map(own.get("templates"))}
    start = _spec_path(document)
    # Each with its place, or where it is written in another object, that of the `from` which leads there.
    graphs: list[tuple[str, JsonObject, JsonObject, Path, bool]] = [("", spec, spec, start, "nodes" in own)]
    seen = {id(spec.get("nodes"))}
    for prefix, graph, library, place, is_here in graphs:  # A graph adds those that it calls.
        for field, index, node in ((name, *each) for name in _NODE_LISTS for each in enumerate(graph.get(name) or ())):
            at, body, home = (*place, field, index) if is_here else place, node, library
            if "from" in node:
                body = home = _map(templates.find(node["from"], document))
            if isinstance(name := node.get("template"), str) and "nodes" not in node:
                body = _map(_map(home.get("templates")).get(name))
            if not body.get("nodes") or id(body["nodes"]) in seen:
                continue
            seen.add(id(body["nodes"]))
            is_inline, path = is_here and body is node, prefix + node["name"]
            if body is _map(own.get("templates")).get(str(name)):
                at, is_inline = (*start, "templates", str(name)), True
            try:
                yield path, edges_of({name: body.get(name) for name in _NODE_LISTS})
            except InvalidDefinitionError as error:
                located = (Problem(at + each.path[1:] * is_inline, each.message) for each in error.problems)
                raise document.error(located) from None
            graphs.append((inner_prefix(path), body, home, at, is_inline))


def _map(value: Json) -> JsonObject:
    return value if isinstance(value, dict) else {}
