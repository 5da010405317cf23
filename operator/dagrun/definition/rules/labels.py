"""Checks labels and annotations as the API server does."""

from collections.abc import Iterator

from dagrun.api.base import JsonObject
from dagrun.api.names import GROUP, is_label_key, is_label_value
from dagrun.definition.problems import Path, Problem, quote
from dagrun.definition.rules.fields import wrong_type

_WORD_RULE = "up to 63 letters, digits, -, _ and ., with a letter or a digit at each end"
_MOST_ANNOTATION_BYTES = 256 * 1024


def label_problems(entries: JsonObject, path: Path) -> Iterator[Problem]:
    """Yields what is wrong with the labels or the annotations at this path."""
    is_labels = path[-1] == "labels"
    for key, text in entries.items():
        if fault := key_fault(key if is_labels else key.lower()):
            yield Problem((*path, key), fault)
        elif not isinstance(text, str | None):
            yield Problem((*path, key), wrong_type("text", text))
        elif is_labels and text and not is_label_value(text):
            yield Problem((*path, key), f"{quote(text)} is no label value; use {_WORD_RULE}")
    size = sum(len(f"{key}{text or ''}".encode()) for key, text in entries.items())
    if not is_labels and size > _MOST_ANNOTATION_BYTES:
        yield Problem(path, f"have {size:,} bytes; the most is {_MOST_ANNOTATION_BYTES:,}")


def key_fault(key: str) -> str | None:
    if is_label_key(key):
        return None
    return f"{quote(key)} is no valid key; after an optional prefix such as example.com/, use {_WORD_RULE}"


def job_metadata_problems(metadata: JsonObject, path: Path) -> Iterator[Problem]:
    """Yields what is wrong with a well-typed `jobMetadata`."""
    for field, entries in metadata.items():
        yield from label_problems(entries or {}, (*path, field))
        reserved = (key for key in entries or () if key.startswith(f"{GROUP}/"))
        yield from (Problem((*path, field, key), f"keys that start with {GROUP}/ are reserved") for key in reserved)
