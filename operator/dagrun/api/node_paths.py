"""Builds and parses the paths that name a run's nodes: `load` for a declared node, and `load[3]` for an item of it."""

import re
from typing import NamedTuple

_ITEM = re.compile(r"(.*)\[(0|[1-9][0-9]*)\]", re.DOTALL)


class ItemPath(NamedTuple):
    """Names one item of a fan-out."""

    fan_out: str
    number: int


def item_path(fan_out: str, number: int) -> str:
    """Returns the name of a fan-out's item, counted from 0."""
    return f"{fan_out}[{number}]"


def parse_item(path: str) -> ItemPath | None:
    """Returns the fan-out and the number in a name that has the form of an item's, and otherwise None."""
    match = _ITEM.fullmatch(path)
    return ItemPath(match[1], int(match[2])) if match else None


def later_item(path: str, offset: int) -> str:
    """Returns the name of the item that comes `offset` places after this one."""
    if not offset:
        return path
    item = parse_item(path)
    assert item is not None
    return item_path(item.fan_out, item.number + offset)
