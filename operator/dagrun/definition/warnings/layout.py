"""Finds where each part of a valid definition is written: in the object itself, or in its DagTemplate."""

from collections.abc import Iterator
from typing import NamedTuple

from dagrun.api.base import Json, JsonObject
from dagrun.api.spec import CONTROL_FIELDS
from dagrun.definition.problems import Path, Problem, quote

_TEMPLATE: Path = ("template",)
_MERGED_BY_KEY = ("params", "templates")


class Written(NamedTuple):
    path: Path
    value: Json


class Layout:
    """Lays a spec over its DagTemplate, and keeps each field's path.

    What the spec overrides has no effect, and is left out.
    """

    def __init__(self, spec: JsonObject, template: JsonObject | None, path: Path) -> None:
        self.spec, self.template, self.path = spec, template or {}, path
        self.lacks_template = template is None and bool(spec.get("from"))
        self.fields: dict[str, Written] = {}
        self.params: dict[str, Written] = {}
        self.templates: dict[str, Written] = {}
        for root, fields in ((_TEMPLATE, self.template), (path, spec)):
            for name, value in fields.items():
                if value is not None and name not in (*CONTROL_FIELDS, *_MERGED_BY_KEY):
                    self.fields[name] = Written((*root, name), value)
            for name, entries in zip(_MERGED_BY_KEY, (self.params, self.templates), strict=True):
                entries |= {key: Written((*root, name, key), each) for key, each in (fields.get(name) or {}).items()}

    def get(self, name: str) -> Json:
        return self.fields[name].value if name in self.fields else None

    def stacks(self) -> Iterator[list[Written]]:
        """Yields the bodies that make up each node, the strongest first, and those of each unused template."""
        defaults = [self.fields["defaults"]] if "defaults" in self.fields else []
        unused = dict(self.templates)
        for index, node in enumerate(self.get("nodes") or ()):
            name = node.get("template")
            unused.pop(name, None)
            template = [self.templates[name]] if name in self.templates else []
            yield [Written((*self.fields["nodes"].path, index), node), *template, *defaults]
        yield from ([template, *defaults] for template in unused.values())
        if defaults and not self.get("nodes"):
            yield defaults

    def seen_from_run(self, problem: Problem) -> Problem:
        """Points a warning about the DagTemplate at the run's `from`, as an error about it would be."""
        if problem.path[:1] != _TEMPLATE:
            return problem
        inside = Problem(("spec", *problem.path[1:]), problem.message)
        return Problem((*self.path, "from"), f"in DagTemplate {quote(self.spec['from'])}, {inside}")


def inherited(stack: list[Written], name: str) -> Written | None:
    """Returns a field from the strongest body that sets it."""
    for path, body in stack:
        if body.get(name) is not None:
            return Written((*path, name), body[name])
    return None
