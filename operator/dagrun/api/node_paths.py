"""Builds and parses the paths that name a run's nodes.

`load` is a declared node, `load[3]` an item of it, and `load[3]/check` a node of that item's sub-graph.
"""

import re
from collections.abc import Iterator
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


def inner_prefix(sub_graph: str) -> str:
    """Returns what the names of a sub-graph's nodes start with."""
    return f"{sub_graph}/"


def possible_containers(path: str) -> Iterator[str]:
    """Yields, from the inside out, each name that a fan-out or a sub-graph around this node could have.

    A declared name may hold `/` and `[` too, so only those count that the run has as such.
    """
    for place in range(len(path) - 1, 0, -1):
        if path[place] in "/[":
            yield path[:place]
