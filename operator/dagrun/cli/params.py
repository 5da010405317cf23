"""Turns the `-p KEY=VALUE` options of a command line into a run's params."""

from collections.abc import Mapping, Sequence

import typer

from dagrun.api.base import JsonObject
from dagrun.api.node import ParamType
from dagrun.client.values import json_or_text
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


def typed_params(given: Mapping[str, str], declared: JsonObject, specs: JsonObject | None = None) -> JsonObject:
    """Returns the value of each param that was given as text on the command line.

    A param that is declared as text, or whose default is, stays text: `version=1.10` keeps its zero.
    Any other is JSON if it parses.
    """

    def is_text(key: str, text: str) -> bool:
        spec = found if isinstance(found := (specs or {}).get(key), dict) else {}
        if "type" in spec:
            return bool(spec["type"] == ParamType.STRING)
        return isinstance(declared.get(key), str) or (isinstance(spec.get("enum"), list) and text in spec["enum"])

    return {key: text if is_text(key, text) else json_or_text(text) for key, text in given.items()}
