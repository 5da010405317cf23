"""Checks an object's metadata as the API server does, before the operator or the webhook sees the object."""

import re
from collections.abc import Iterator
from datetime import datetime

from dagrun.api.base import Json
from dagrun.definition.check import object_name_fault
from dagrun.definition.problems import Hints, Problem, namespace_fault
from dagrun.definition.rules.fields import wrong_type
from dagrun.definition.rules.labels import key_fault, label_problems
from dagrun.flow.files import Document

_TIMES = ("creationTimestamp", "deletionTimestamp")
_TYPES = {
    **dict.fromkeys(("name", "generateName", "namespace", "uid", "resourceVersion", "selfLink", *_TIMES), str),
    **dict.fromkeys(("labels", "annotations"), dict),
    **dict.fromkeys(("ownerReferences", "finalizers", "managedFields"), list),
    **dict.fromkeys(("generation", "deletionGracePeriodSeconds"), int),
}
_TYPE_NAMES = {str: "text", dict: "a map", list: "a list", int: "a whole number"}


def metadata_problems(document: Document) -> Iterator[Problem]:
    """Yields what the API server would refuse. The name is left to the callers and to `check_object`."""
    metadata: Json = document.body.get("metadata")
    hints = Hints()
    for field, value in metadata.items() if isinstance(metadata, dict) else ():
        path = ("metadata", field)
        if field not in _TYPES:
            yield Problem(path, "unknown field" + hints.nearest(field, _TYPES))
        elif value is None or field == "name":
            continue
        elif type(value) is not _TYPES[field]:
            yield Problem(path, wrong_type(_TYPE_NAMES[_TYPES[field]], value))
        elif field in ("labels", "annotations"):
            yield from label_problems(metadata[field], path)
        elif value and (fault := _fault(field, value)):
            yield Problem(path, fault)


def _fault(field: str, value: Json) -> str | None:
    if field == "namespace":
        return namespace_fault(value)
    if field == "generateName" and object_name_fault(re.sub("-$", "a", value)):
        return object_name_fault(value)
    if field == "finalizers":
        faults = (key_fault(each) if isinstance(each, str) else wrong_type("a list of text", each) for each in value)
        return next(filter(None, faults), None)
    if field == "ownerReferences":
        needed = ("apiVersion", "kind", "name", "uid")
        if not all(isinstance(each, dict) and all(map(each.get, needed)) for each in value):
            return "each needs an apiVersion, a kind, a name and a uid"
    if field in _TIMES and not _is_time(value):
        return wrong_type("a time such as 2026-01-31T12:00:00Z", value)
    return None


def _is_time(text: str) -> bool:
    try:
        return datetime.fromisoformat(text).tzinfo is not None
    except ValueError:
        return False
