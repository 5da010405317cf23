"""Finds the definition in a document, and the DagTemplate among the input files that completes it."""

from collections.abc import Callable, Sequence

from dagrun.api.base import JsonObject
from dagrun.definition.problems import InvalidDefinitionError, Problem
from dagrun.definition.rules.structure import edges_of
from dagrun.flow.files import Document


class Templates:
    """Looks up DagTemplates by name among some documents."""

    def __init__(self, documents: Sequence[Document]) -> None:
        self._by_name: dict[str, list[Document]] = {}
        for each in documents:
            if each.kind == "DagTemplate":
                self._by_name.setdefault(each.name, []).append(each)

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
        """Returns the name of the DagTemplate that the document needs, if it is not among the documents."""
        name = run_spec(document).get("from")
        return name if isinstance(name, str) and self.find(name, document) is None else None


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
