"""Defines JSON values that keep their place in a file, and the limits that apply to all input."""

import math
from dataclasses import dataclass

from dagrun.api.base import Json
from dagrun.flow.diagnostics import Source

MAX_BYTES = 8 * 1024 * 1024
MAX_DEPTH = 64
TOO_DEEP = f"nested more than {MAX_DEPTH} levels deep"
NOT_AN_OBJECT = "expected an object with apiVersion and kind, found a list; put objects under `items` of a List"

Scalar = str | int | float | bool | None


@dataclass(slots=True)
class Located:
    """Holds a JSON value with its offset in the file's text."""

    value: "Scalar | list[Located] | dict[str, Located]"
    offset: int
    key_offset: int | None = None
    """Where its key is, if it is a member of an object."""

    def plain(self) -> Json:
        """Returns the value without its places. It shares nothing with another value, even where YAML aliases did."""
        if isinstance(self.value, dict):
            return {key: member.plain() for key, member in self.value.items()}
        if isinstance(self.value, list):
            return [item.plain() for item in self.value]
        return self.value

    def member(self, key: str) -> "Located | None":
        return self.value.get(key) if isinstance(self.value, dict) else None

    @property
    def start(self) -> int:
        return self.offset if self.key_offset is None else self.key_offset


def repeated(source: Source, what: str, first: Located) -> str:
    """Returns the message for something that is written twice, with the line of its first occurrence."""
    return f"{what} is repeated; it is first on line {source.line_number(first.start)}"


def number(text: str) -> int | float:
    """Parses a decimal number as the API server stores it: 1.0 is 1, and an integer has 64 bits."""
    value = float(text)
    if not math.isfinite(value):
        raise ValueError("this number is too large; put it in quotes")
    if len(text) <= 20 and text.lstrip("+-").isdigit() and -(2**63) <= int(text) < 2**63:
        return int(text)
    return int(value) if value.is_integer() and abs(value) < 2**63 else value


def whole_characters(text: str) -> str:
    """Joins the surrogate pairs that \\u escapes leave."""
    try:
        return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16")
    except UnicodeDecodeError:
        raise ValueError("this text has half of a \\u surrogate pair, which is no character") from None
