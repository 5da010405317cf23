"""Gives a YAML scalar the value that kubectl gives it, so that a file means the same to both commands.

PyYAML's own rules differ: it makes dates and sexagesimals, and leaves `y`, `1e3` and `0o17` as text.
"""

import base64
import json
import re
import struct
from contextlib import suppress
from functools import lru_cache

from dagrun.flow.located import Scalar, number

_WORDS: dict[str, Scalar] = {
    spelling: value
    for value, words in [(True, "y yes on true"), (False, "n no off false"), (None, "~ null")]
    for word in words.split()
    for spelling in (word, word.title(), word.upper())
}
_WORDS[""] = None
_NOT_FINITE = re.compile(r"[-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN)")
_INTEGER = re.compile(
    r"[-+]?(0[xX][0-9a-fA-F]+|0[bB][01]+|0[oO][0-7]+|(?P<octal>0[0-7]*)|[1-9][0-9]{0,19})|0b(?P<signed>[-+][01]+)"
)
_DECIMAL = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?")
_STRAY_UNDERSCORE = re.compile(r"(?<![0-9])_|_(?![0-9])")
_TIMESTAMP = re.compile(r"[0-9]{4}-[0-9]{1,2}-[0-9]{1,2}([Tt ][-+0-9:.Z]+)?")
_TAG = "tag:yaml.org,2002:"


@lru_cache(maxsize=4096)
def unquoted(text: str) -> Scalar:
    """Returns the value of a scalar without quotes or a tag. Raises ValueError for one that JSON cannot hold."""
    if text in _WORDS:
        return _WORDS[text]
    if text[0] not in "+-.0123456789" or (text[0] == "." and _STRAY_UNDERSCORE.search(text)):
        return text
    if (whole := _integer(text)) is not None:
        return whole if whole < 2**63 else float(whole)
    if _NOT_FINITE.fullmatch(text):
        raise ValueError(f"{text} is no JSON number; put it in quotes")
    if _DECIMAL.fullmatch(digits := text.replace("_", "")):
        with suppress(ValueError):
            return number(digits)
    return text


def _integer(text: str) -> int | None:
    """Returns the value of what go-yaml takes for an integer: one of 64 bits, in any of Go's bases."""
    match = _INTEGER.fullmatch(text.replace("_", ""))
    if match is None:
        return None
    value = int(match["signed"], 2) if match["signed"] else int(match[0], 8 if match["octal"] else 0)
    return value if -(2**63) <= value < (2**63 if "+" in text else 2**64) else None


def tagged(text: str, tag: str) -> Scalar:
    """Returns the value of a scalar with a tag such as !!int. Raises ValueError if it is no such value."""
    name = tag.removeprefix(_TAG) if tag.startswith(_TAG) else ""
    if name == "binary":
        try:
            return base64.b64decode(text.replace("\n", ""), validate=True).decode()
        except ValueError:
            raise ValueError("!!binary needs UTF-8 text in base64") from None
    if name not in ("int", "float", "bool", "null", "timestamp"):
        return text
    value = unquoted(text)
    whole = _integer(text) if type(value) in (int, float) else None
    fits = {
        "int": whole is not None,
        "float": type(value) in (int, float) and (whole or 0) < 2**63,
        "bool": isinstance(value, bool),
        "null": value is None,
        "timestamp": _TIMESTAMP.fullmatch(text),
    }
    if not fits[name]:
        raise ValueError(f"this is no !!{name}")
    return value


def key_text(value: bool | float, text: str) -> str:
    """Returns the key that kubectl makes of a boolean or a number, which was written as `text`."""
    if isinstance(value, bool) or _integer(text) == value < 2**63:
        return json.dumps(value)
    if _integer(text) is not None or abs(value) > 3.4e38:
        raise ValueError("this number is too large for a key; put it in quotes")
    # It prints any other number as a 32-bit float, with the fewest digits that give that float back.
    single = _as_float32(value)
    digits = next(count for count in range(1, 10) if _as_float32(float(f"{single:.{count}g}")) == single)
    return f"{float(f'{single:.{digits}g}'):.{digits if abs(single) >= 1e6 else max(digits, 6)}g}"


def _as_float32(value: float) -> float:
    return float(struct.unpack("f", struct.pack("f", value))[0])
