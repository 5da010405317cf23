"""Checks a value against a model, and says what is wrong in plain words."""

import json
import math
import types
from collections.abc import Collection, Iterator
from functools import cache
from itertools import islice
from typing import Annotated, Any, Union, get_args, get_origin

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from dagrun.api.base import Json
from dagrun.api.computed import EVALUATED
from dagrun.definition.problems import BOOLEAN_WORDS, Hints, Path, Problem, quote, shorten
from dagrun.definition.rules.equivalents import equivalent, shape_advice

DEEPEST = 64
# Checking stops here. It is enough for two problems in each node of the largest run.
MOST_PROBLEMS = 25_000
_MOST_VALUES = 1_000_000
_EXPECTED = {
    "string_type": "text",
    "int_type": "a whole number",
    "float_type": "a number",
    "bool_type": "a bool",
    "list_type": "a list",
    "dict_type": "a map",
    "model_type": "a map",
}
_RULES = {
    "missing": "is required",
    "greater_than_equal": "must be at least {ge:.10g}",
    "less_than_equal": "must be at most {le:.10g}",
    "string_too_short": "must not be empty",
    "too_short": "must not be empty",
    "string_too_long": "may have at most {max_length} characters",
    "too_long": "has {actual_length} entries; the most is {max_length}",
    "value_error": "{error}",
}


def describe(value: Json) -> str:
    if isinstance(value, list | dict):
        return "a list" if isinstance(value, list) else "a map"
    if isinstance(value, str):
        return f"the text {quote(shorten(value, 60))}"
    return shorten(json.dumps(value, default=str), 60)


def wrong_type(expected: str, value: Json) -> str:
    """Returns the message for a value that is not of the expected type."""
    advice = "; put it in quotes" if expected == "text" and isinstance(value, int | float) else ""
    if advice and isinstance(value, bool):
        advice += f", since YAML also reads {BOOLEAN_WORDS[describe(value)]} as {describe(value)}"
    return f"must be {expected}, not {describe(value)}{advice}"


def field_problems(model_class: type[BaseModel], value: Json, path: Path, *, evaluated: bool = False) -> list[Problem]:
    """Returns the problems that the model finds in the value, which stands at `path`.

    In a value that is `evaluated` already, `${{` is only text.
    """
    try:
        model_class.model_validate(value, context=EVALUATED if evaluated else None)
    except ValidationError as error:
        return _problems(model_class, error.errors(include_url=False)[: 4 * MOST_PROBLEMS], path)
    return []


def _problems(model_class: type[BaseModel], errors: list[ErrorDetails], path: Path) -> list[Problem]:
    by_place: dict[Path, list[ErrorDetails]] = {}  # A union gives one error for each of its members.
    siblings: dict[Path, Collection[str]] = {}
    for error in errors:
        place, known = _locate(model_class, error["loc"])
        by_place.setdefault(place, []).append(error)
        siblings[place] = known
    for place in list(by_place):
        # A list with a faulty element is the member that was meant, so the others' complaints go.
        if place and place[:-1] in by_place and by_place[place[:-1]][0]["type"] in _EXPECTED:
            del by_place[place[:-1]]
    hints = Hints()
    shown = islice(by_place.items(), MOST_PROBLEMS)
    return [Problem(path + place, _message(each, siblings[place], hints)) for place, each in shown]


def _locate(model_class: type[BaseModel], location: Path) -> tuple[Path, Collection[str]]:
    """Returns pydantic's error location without the names of union members, and the fields of the last model on it."""
    annotation: Any = model_class
    place: list[str | int] = []
    known: dict[str, Any] = {}
    for part in location:
        members = _members(annotation)
        annotation = members[0]
        if len(members) > 1:
            is_list = str(part).startswith("list")
            annotation = next(
                (each for each in members if (is_list and get_origin(each)) or part == each.__name__), Any
            )
            continue
        if annotation is Any:
            break
        place.append(part)
        if isinstance(annotation, type) and issubclass(annotation, BaseModel):
            known = _annotations(annotation)
            annotation = known.get(str(part), Any)
        else:
            annotation = (get_args(annotation) or (Any,))[-1]
    return tuple(place), known


@cache
def _annotations(model_class: type[BaseModel]) -> dict[str, Any]:
    model_class.model_rebuild()  # Until then, a field that names a later class has no type.
    return {field.alias or name: field.annotation for name, field in model_class.model_fields.items()}


def _members(annotation: Any) -> list[Any]:
    if get_origin(annotation) is Annotated:
        return _members(get_args(annotation)[0])
    if get_origin(annotation) in (Union, types.UnionType):
        return [member for each in get_args(annotation) if each is not type(None) for member in _members(each)]
    return [annotation]


def _message(errors: list[ErrorDetails], known: Collection[str], hints: Hints) -> str:
    error = next((each for each in errors if each["type"] not in _EXPECTED), errors[0])
    kind, value, context = error["type"], error["input"], error.get("ctx", {})
    if kind in _EXPECTED:
        expected = " or ".join(dict.fromkeys(_EXPECTED[each["type"]] for each in errors))
        return wrong_type(expected, value) + (shape_advice(error["loc"][-1], value) if error["loc"] else "")
    if kind == "extra_forbidden":
        name = str(error["loc"][-1])
        return "unknown field" + (equivalent(name, known) or hints.nearest(name, known))
    if kind in ("enum", "literal_error"):
        return wrong_type(context["expected"].replace("'", ""), value)
    return shorten(_RULES[kind].format_map(context) if kind in _RULES else error["msg"], 400)


def as_stored(value: Json, path: Path) -> tuple[Json, list[Problem]]:
    """Returns a copy of the value as the API server would store it, or the reasons why it could not.

    What comes back is safe to recurse into and to write as JSON.
    """
    level, total = [value], 0
    for _ in range(DEEPEST):
        containers = [each for each in level if isinstance(each, dict | list | tuple)]
        total += sum(map(len, containers))
        if total > _MOST_VALUES:
            return None, [Problem(path, f"holds more than {_MOST_VALUES:,} values")]
        level = [inner for each in containers for inner in (each.values() if isinstance(each, dict) else each)]
    if level:
        return None, [Problem(path, f"is nested more than {DEEPEST} levels deep")]
    try:
        text = json.dumps(value, ensure_ascii=False, allow_nan=False).encode()
    except (TypeError, ValueError):
        return None, list(_foreign_values(value, path)) or [Problem(path, "cannot be written as JSON")]
    return json.loads(text, parse_float=_stored_number), []


def _stored_number(text: str) -> float:
    number = float(text)
    return int(number) if number.is_integer() and abs(number) < 2**63 else number


def _foreign_values(value: Json, path: Path) -> Iterator[Problem]:
    if isinstance(value, dict):
        for key, each in value.items():
            yield from _foreign_values(key, (*path, str(key)))
            yield from _foreign_values(each, (*path, str(key)))
    elif isinstance(value, list | tuple):
        for index, each in enumerate(value):
            yield from _foreign_values(each, (*path, index))
    elif isinstance(value, str):
        if value.encode(errors="replace").decode() != value:
            yield Problem(path, "is not valid Unicode")
    elif not (value is None or isinstance(value, int) or (isinstance(value, float) and math.isfinite(value))):
        yield Problem(path, f"{shorten(str(value), 60)} is not a JSON value; put it in quotes")
