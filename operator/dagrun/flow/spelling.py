"""Warns about values that lose their spelling when a file is read, such as the version 1.10 or the country NO.

Only a file shows these: the cluster is sent 1.1 and false, and cannot know better.
"""

import json
import re
from collections.abc import Iterator

from dagrun.definition.problems import BOOLEAN_WORDS, Path, Problem, shorten
from dagrun.definition.warnings.findings import Finding, fold
from dagrun.flow.files import Document
from dagrun.flow.located import Located

_WORD = re.compile(r"[-+.\w]+")
_LIKE_TEXT = re.compile(
    r"""  0[0-9_]+ | 0x\w+ | \+[0-9]+           # a month, a postal code, an address, a phone number
        | [0-9]+\.[0-9]+0                       # a version
        | [0-9]{3,}[eE][0-9]+ | [0-9]+[eE][0-9]{2,}  # a commit
        | [0-9]{19,}                            # an identifier that does not fit 64 bits
        | (?![0-9]{1,3}(_[0-9]{3})+$) [0-9]+(_[0-9]+)+  # a date, and no grouped digits
    """,
    re.VERBOSE,
)
_VERSION_KEY = re.compile("version|release|revision|tag|python", re.IGNORECASE)


def spelling_warnings(document: Document) -> list[Problem]:
    """Returns the warnings about the keys and values under `params` and `forEach`, where any type is valid."""
    spec = document.places.member("spec")
    return fold(_findings(document.source.text, spec, ("spec",), is_data=False)) if spec else []


def changed_spelling(written: str, value: object, key: str) -> str | None:
    """Returns a warning if this number or boolean was more likely meant as the text that was written."""
    stored = json.dumps(value)
    if isinstance(value, bool):
        is_suspect = written.lower() != stored
    else:
        is_version = written.endswith(".0") and _VERSION_KEY.search(key)
        is_suspect = written != stored and bool(is_version or _LIKE_TEXT.fullmatch(written))
    return f"{shorten(written, 40)} is read as {stored}; if it is text, put it in quotes" if is_suspect else None


def _findings(text: str, place: Located, path: Path, *, is_data: bool) -> Iterator[Finding]:
    value = place.value
    if isinstance(value, dict):
        for key, member in value.items():
            if is_data and (message := _changed_key(text, key, member, is_table=value.keys() == BOOLEAN_WORDS.keys())):
                yield Finding("key", (*path, key), message)
            yield from _findings(text, member, (*path, key), is_data=is_data or key in ("params", "forEach"))
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from _findings(text, item, (*path, index), is_data=is_data)
    elif is_data and isinstance(value, int | float) and (written := _WORD.match(text, place.offset)):
        key = next(step for step in reversed(path) if isinstance(step, str))
        if written[0] != str(value) and (message := changed_spelling(written[0], value, key)):
            yield Finding(f"value {key}", path, message)


def _changed_key(text: str, key: str, member: Located, *, is_table: bool) -> str | None:
    """Returns a warning for a key that is stored otherwise than written, unless the cluster can tell that too."""
    written = _WORD.match(text, member.start)
    if not written or written[0] == key or not text.startswith(":", written.end()):
        return None
    if key in BOOLEAN_WORDS and (not is_table or written[0].lower() == key):
        return None
    return f"this key is {key}, which is what YAML makes of {shorten(written[0], 40)}; put the key in quotes"
