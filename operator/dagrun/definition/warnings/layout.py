"""Finds where each part of a valid definition is written: in the object itself, or in its DagTemplate."""

from collections.abc import Iterator
from typing import NamedTuple

from dagrun.api.base import Json, JsonObject
from dagrun.api.spec import CONTROL_FIELDS
from dagrun.definition.problems import Path, Problem, template_label
from dagrun.definition.rules.computed_text import COMPUTABLE_FIELDS, computed_places

_TEMPLATE: Path = ("template",)
_MERGED_BY_KEY = ("params", "templates")
_NODE_LISTS = ("nodes", "finally")
# In a body of a stack, the names of the fields that were left out.
_COMPUTED = "(computed)"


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
        """Yields the bodies that make up each node, the strongest first, and those of each unused template.

        The run's own nodes come first. A field that is computed is left out.
        """
        defaults = [_plain(self.fields["defaults"])] if "defaults" in self.fields else []
        templates = {name: _plain(each) for name, each in self.templates.items()}
        unused = dict(templates)
        lists = [self.fields[name] for name in _NODE_LISTS if name in self.fields]
        lists += [each for template in templates.values() for each in _node_lists(template)]
        for path, nodes in lists:  # A sub-graph adds its own.
            for index, node in enumerate(nodes):
                written, name = _plain(Written((*path, index), node)), node.get("template")
                lists += _node_lists(written)
                if node.get("from"):
                    yield [written]
                    continue
                unused.pop(name, None)
                yield [written, *([templates[name]] if name in templates else []), *defaults]
        yield from ([template, *defaults] for template in unused.values())
        if defaults and not self.get("nodes"):
            yield defaults

    @staticmethod
    def sets(name: str, stack: list[Written]) -> bool:
        """Returns whether some body sets the field, as a plain or a computed one."""
        return any(body.get(name) is not None or name in body.get(_COMPUTED, ()) for _, body in stack)

    def seen_from_run(self, problem: Problem) -> Problem:
        """Points a warning about the DagTemplate at the run's `from`, as an error about it would be."""
        if problem.path[:1] != _TEMPLATE:
            return problem
        inside = Problem(("spec", *problem.path[1:]), problem.message)
        return Problem((*self.path, "from"), f"in {template_label(self.spec['from'])}, {inside}")


def inherited(stack: list[Written], name: str) -> Written | None:
    """Returns a field from the strongest body that sets it."""
    for path, body in stack:
        if body.get(name) is not None:
            return Written((*path, name), body[name])
    return None


def _node_lists(body: Written) -> list[Written]:
    return [Written((*body.path, name), body.value[name]) for name in _NODE_LISTS if body.value.get(name)]


def _plain(body: Written) -> Written:
    fields = body.value
    computed = {name for name in COMPUTABLE_FIELDS.intersection(fields) if any(computed_places(fields[name], (name,)))}
    plain = {name: fields[name] for name in fields if name not in computed} if computed else fields
    return Written(body.path, plain | {_COMPUTED: computed}) if computed else body
