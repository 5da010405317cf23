"""Turns the `-p KEY=VALUE` options of a command line into a run's params."""

import json
from collections.abc import Mapping, Sequence

import typer

from dagrun.api.base import Json, JsonObject
from dagrun.definition.problems import quote


def split_params(pairs: Sequence[str]) -> dict[str, str]:
    given = {}
    for pair in pairs:
        key, equals, text = pair.partition("=")
        if not key or not equals:
            raise typer.BadParameter(f"{quote(pair)} is not KEY=VALUE", param_hint="--param")
        if pair != pair.encode(errors="replace").decode():
            raise typer.BadParameter(f"{quote(pair)} is not UTF-8 text", param_hint="--param")
        given[key] = text
    return given


def typed_params(given: Mapping[str, str], declared: JsonObject) -> JsonObject:
    """Returns the value of each param that was given as text on the command line.

    A param whose default is text stays text, so `version=1.10` keeps its zero. Any other is JSON if it parses.
    """
    return {key: text if isinstance(declared.get(key), str) else _value(text) for key, text in given.items()}


def _value(text: str) -> Json:
    try:
        value = json.loads(text, parse_int=_int64)
        json.dumps(value, allow_nan=False, ensure_ascii=False).encode()
    except (ValueError, RecursionError):
        return text
    return value


def _int64(digits: str) -> int:
    if not -(2**63) <= int(digits) < 2**63:
        raise ValueError("the API server would round it")
    return int(digits)
