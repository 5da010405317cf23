"""Holds one field that has `${{ }}` in it, and fills in its values."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Flag, auto
from typing import TYPE_CHECKING

from dagrun.api.base import Json
from dagrun.definition.cel.numbers import write_json
from dagrun.definition.problems import Path
from dagrun.definition.rules.fields import as_stored

if TYPE_CHECKING:
    from dagrun.definition.cel.expressions import Expression


class Sees(Flag):
    """Says which params an expression sees."""

    OUTER = 0
    """Those of the graph that its node stands in."""
    CALLEE = auto()
    """In their place, those of the DagTemplate that the node calls."""
    ARGUMENTS = auto()
    """Over these, the body's `params` and `with`."""


@dataclass(frozen=True, slots=True)
class ComputedText:
    """Holds one text that has `${{ }}` in it. With a single part, it takes the type of that part's value."""

    place: Path
    parts: tuple["str | Expression", ...]


@dataclass(frozen=True, slots=True)
class ComputedField:
    """Holds one field of one layer that has computed texts, at any depth."""

    depth: int
    """The place of its layer, from the lowest."""
    name: str
    written: Json
    texts: tuple[ComputedText, ...]
    sees: Sees = Sees.ARGUMENTS


def filled(field: ComputedField, value_of: Callable[[Path, "Expression"], Json]) -> Json:
    """Returns the field's value, with each `${{ }}` replaced. What an expression gives is never expanded again."""
    whole = {field.name: field.written}
    for text in field.texts:
        values = [part if isinstance(part, str) else value_of(text.place, part) for part in text.parts]
        value = values[0] if len(values) == 1 else "".join(v if isinstance(v, str) else write_json(v) for v in values)
        whole = with_value(whole, text.place, _escaped(value, text.place))
    return as_stored(whole[field.name], (field.name,))[0]


def with_value(holder: Json, place: Path, value: Json) -> Json:
    """Returns a copy of the holder that has the value at this place."""
    if not place:
        return value
    copy = holder.copy()
    copy[place[0]] = with_value(holder[place[0]], place[1:], value)
    return copy


def _escaped(value: Json, place: Path) -> Json:
    """Keeps the kubelet from expanding `$(NAME)` in a computed command, argument or variable."""
    if isinstance(value, dict):
        return {key: _escaped(each, (*place, key)) for key, each in value.items()}
    if isinstance(value, list):
        return [_escaped(each, (*place, index)) for index, each in enumerate(value)]
    match place:
        case ["resource" | "cache" | "outputs", *_]:
            pass  # These are no container's.
        case [*_, "command" | "args", int()] | [*_, "env", int(), "value"] if "lifecycle" not in place:
            return value.replace("$", "$$") if isinstance(value, str) else value
    return value
