"""Warns where `kubectl apply` will store less than a valid file says, although `dagrun submit` stores all of it."""

import re
from collections.abc import Iterator

from dagrun.api.base import Json, JsonObject
from dagrun.definition.problems import Path, Problem
from dagrun.definition.warnings.findings import Finding, fold

# Elsewhere a null means the same as no field at all.
_NULL_COUNTS = ("params", "forEach", "podTemplate")
_SEPARATOR_AT_BARE_CR = re.compile(r"\r---|(?<![^\n\ufeff])---[^\n\r]*\r(?!\r*\n|\Z)")


def saving_fault(text: str, encoding: str) -> str | None:
    """Returns why kubectl would refuse or misread a file, given its text before line endings are unified."""
    if encoding not in ("utf-8", "utf-16"):
        return f"kubectl cannot read this {encoding.upper()} text; save the file as UTF-8"
    if "\r" in text and _SEPARATOR_AT_BARE_CR.search(text):
        return "kubectl finds no --- among lines that end in CR alone; save the file with LF or CRLF"
    return None


def apply_warnings(body: JsonObject) -> list[Problem]:
    """Returns the warnings about an object that only concern a client-side `kubectl apply`."""
    return fold(_nulls(body.get("spec"), ("spec",), counts=False))


def _nulls(value: Json, path: Path, *, counts: bool) -> Iterator[Finding]:
    if isinstance(value, dict):
        for key, each in value.items():
            if each is None and counts and key != "creationTimestamp":
                message = "kubectl apply drops a key whose value is null; kubectl create and dagrun submit keep it"
                yield Finding("null", (*path, key), message)
            yield from _nulls(each, (*path, key), counts=counts or key in _NULL_COUNTS)
    elif isinstance(value, list):
        for index, each in enumerate(value):
            if isinstance(each, dict | list):
                yield from _nulls(each, (*path, index), counts=counts)
