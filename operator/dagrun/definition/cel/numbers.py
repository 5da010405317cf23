"""Reads and writes JSON so that each number keeps the text that it was written with.

A version such as `1.10` or a commit such as `12345e6` is a valid JSON number. It counts as one in arithmetic, but must
reach the next node as the text that it was.
"""

import json
from collections import defaultdict
from collections.abc import Callable
from itertools import cycle
from typing import Self

from dagrun.api.base import Json


class WrittenFloat(float):
    """A number whose text is not the one that Python would write for it."""

    __slots__ = ("text",)
    text: str

    def __new__(cls, text: str) -> Self:
        number = super().__new__(cls, text)
        number.text = text
        return number


class NegativeZero(int):
    """The one integer that JSON can spell in a second way."""

    text = "-0"


WRITTEN = (WrittenFloat, NegativeZero)


def _parse_float(text: str) -> float:
    return number if repr(number := float(text)) == text else WrittenFloat(text)


def _parse_int(text: str) -> int:
    return NegativeZero() if text == NegativeZero.text else int(text)


_DECODER = json.JSONDecoder(parse_float=_parse_float, parse_int=_parse_int)
_FASTER_DECODER = json.JSONDecoder(parse_float=_parse_float)
_ENCODER = json.JSONEncoder(ensure_ascii=False)


def read_json(text: str) -> Json:
    """Parses JSON, and keeps the text of each number that would otherwise be written differently."""
    return (_DECODER if NegativeZero.text in text else _FASTER_DECODER).decode(text)


def write_json(value: Json) -> str:
    """Returns compact JSON with sorted keys, and with each number as it was written."""
    if isinstance(value, list):
        return f"[{','.join(map(write_json, value))}]"
    if isinstance(value, dict):
        return f"{{{','.join(f'{_ENCODER.encode(key)}:{write_json(value[key])}' for key in sorted(value))}}}"
    return value.text if isinstance(value, WRITTEN) else _ENCODER.encode(value)


def show_json(value: Json, indent: int | None = None) -> str:
    """Returns JSON for people to read, laid out as `json.dumps` does, with each number as it was written."""
    if not (isinstance(value, list | dict) and value):
        return write_json(value)
    if isinstance(value, list):
        start, end, parts = "[", "]", [show_json(each, indent) for each in value]
    else:
        start, end, parts = "{", "}", [f"{write_json(key)}: {show_json(each, indent)}" for key, each in value.items()]
    if indent is None:
        return start + ", ".join(parts) + end
    return start + ("\n" + ",\n".join(parts)).replace("\n", "\n" + " " * indent) + "\n" + end


def _map_numbers(value: Json, change: Callable[[float], float]) -> Json:
    if isinstance(value, list):
        return [_map_numbers(each, change) for each in value]
    if isinstance(value, dict):
        return {key: _map_numbers(each, change) for key, each in value.items()}
    return change(value) if isinstance(value, float | NegativeZero) else value


def plain(value: Json) -> Json:
    """Returns a copy whose numbers are Python's own."""
    return _map_numbers(value, lambda number: float(number) if isinstance(number, float) else 0)


class Spellings:
    """Carries the text of numbers around a call into the CEL library, which takes and gives only plain ones."""

    def __init__(self) -> None:
        self._by_value: defaultdict[float, list[float]] = defaultdict(list)

    def strip(self, operand: Json) -> Json:
        def note(number: float) -> float:
            self._by_value[number].append(number)
            return number

        return plain(_map_numbers(operand, note))

    def restore(self, result: Json) -> Json:
        """Gives each number its text again. Equal ones that were written differently get theirs in order."""
        found = Spellings()
        found.strip(result)
        in_order = {
            value: cycle(numbers)
            for value, numbers in self._by_value.items()
            if isinstance(numbers[0], float)
            and (len(numbers) == len(found._by_value[value]) or len(set(map(write_json, numbers))) == 1)
        }
        return _map_numbers(result, lambda number: next(in_order[number]) if number in in_order else number)
