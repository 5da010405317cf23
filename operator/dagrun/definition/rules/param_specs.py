"""Checks params against their `paramSpecs`."""

from collections.abc import Mapping

from dagrun.api.base import Json, JsonObject
from dagrun.api.node import ParamType
from dagrun.definition.cel.numbers import plain, write_json
from dagrun.definition.fingerprint import canonical
from dagrun.definition.problems import Path, listed, shorten
from dagrun.definition.rules.draft import Draft
from dagrun.definition.rules.fields import describe, wrong_type

_TYPES = {
    ParamType.STRING: ((str,), "text"),
    ParamType.INTEGER: ((int,), "a whole number"),
    ParamType.NUMBER: ((int, float), "a number"),
    ParamType.BOOLEAN: ((bool,), "a bool"),
    ParamType.ARRAY: ((list,), "a list"),
    ParamType.OBJECT: ((dict,), "a map"),
}


def param_fault(spec: JsonObject, value: Json) -> str | None:
    """Returns why the value does not suit a param with this spec, or None if it does."""
    if value is None and not spec.get("required"):
        return None
    value = value if isinstance(value, list | dict) else plain(value)
    if spec.get("type"):
        types, expected = _TYPES[ParamType(spec["type"])]
        if type(value) not in types:
            return wrong_type(expected, value)
    if (allowed := spec.get("enum")) and canonical(value) not in map(canonical, allowed):
        choices = listed([shorten(write_json(each), 60) for each in allowed], conjunction="or")
        return f"must be {choices}, not {describe(value)}"
    return "is required" if value is None else None


def missing_param(spec: JsonObject) -> str:
    """Returns the end of a message about a required param that has no value."""
    return f" ({shorten(spec['description'], 200)})" if spec.get("description") else ""


def check_params(draft: Draft, specs: Mapping[str, JsonObject], values: Mapping[str, tuple[Json, Path]]) -> None:
    """Reports each written value that does not suit its spec."""
    for name, (value, path) in values.items():
        if name in specs and (fault := param_fault(specs[name], value)):
            draft.report(path, fault)
