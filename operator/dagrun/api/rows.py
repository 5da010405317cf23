"""Holds the rows of a node table in little memory, however many items and however large the results."""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

from dagrun.api.base import Json, JsonObject
from dagrun.api.node_paths import item_path, later_item, parse_item
from dagrun.api.phases import NodePhase
from dagrun.api.spec import MAX_RESULT_BYTES
from dagrun.api.status import NodeStatus


@dataclass(frozen=True, slots=True)
class PackedResult:
    """Holds a list or a map as JSON text, which takes a tenth of the memory of its parsed form."""

    text: str


def pack_result(result: Json) -> Json:
    """Returns a result in the form in which the operator keeps it."""
    return PackedResult(json.dumps(result, ensure_ascii=False)) if isinstance(result, list | dict) else result


def unpack_result(result: Json) -> Json:
    """Returns a result in the form in which it is stored."""
    return json.loads(result.text) if isinstance(result, PackedResult) else result


_PAGE_VALUE_BYTES = 256 * 1024
_PACKED_FIELDS = ("result", "outputs")


def packed(fields: JsonObject) -> JsonObject:
    """Returns fields of a row with the values in the form in which the operator keeps them."""
    return fields | {name: pack_result(fields[name]) for name in _PACKED_FIELDS if name in fields}


def unpacked(row: NodeStatus) -> NodeStatus:
    """Returns the row as it is stored."""
    if not (isinstance(row.result, PackedResult) or isinstance(row.outputs, PackedResult)):
        return row
    return row.model_copy(update={name: unpack_result(getattr(row, name)) for name in _PACKED_FIELDS})


def text_size(value: Json) -> int:
    """Returns the length of a packed value or of a text, and 0 for any other value."""
    return len(value.text) if isinstance(value, PackedResult) else len(value) if isinstance(value, str) else 0


def large_value_size(result: Json, outputs: Json) -> int:
    """Returns the size of a node's packed values, or 0 if a termination message could have held them."""
    size = text_size(result) + text_size(outputs)
    return size if size > 2 * MAX_RESULT_BYTES else 0  # Packing adds spaces.


def row_value_size(row: NodeStatus) -> int:
    return 0 if row.result is None and row.outputs is None else large_value_size(row.result, row.outputs)


class RowRange(NamedTuple):
    """Stands for consecutive items that never had an attempt, and differ only in their names and tickets.

    Any other row is a range of one.
    """

    first: NodeStatus
    length: int = 1

    def row(self, offset: int) -> NodeStatus:
        """Returns the row that comes `offset` places after the first."""
        if not offset:
            return self.first
        ticket = None if self.first.ticket is None else self.first.ticket + offset
        return self.first.model_copy(update={"name": later_item(self.first.name, offset), "ticket": ticket})

    def names(self, skipped: int = 0) -> list[str]:
        """Returns the rows' names, but for the first `skipped`."""
        if self.length == 1 or (item := parse_item(self.first.name)) is None:
            return [self.first.name][skipped:]
        return [item_path(item.fan_out, item.number + offset) for offset in range(skipped, self.length)]

    def continues_with(self, row: NodeStatus) -> bool:
        """Returns whether the row can be added at the end of the range."""
        if row.attempt or row.cache or row.phase is not self.first.phase or parse_item(self.first.name) is None:
            return False
        ticket = None if self.first.ticket is None else self.first.ticket + self.length
        return vars(row) == vars(self.first) | {"name": later_item(self.first.name, self.length), "ticket": ticket}


@dataclass(frozen=True, slots=True)
class Rows:
    """Holds rows in order, as ranges with packed results. Iterating gives each row as it is stored."""

    ranges: Sequence[RowRange] = ()

    @classmethod
    def of(cls, rows: Iterable[NodeStatus]) -> Self:
        ranges: list[RowRange] = []
        for row in rows:
            if ranges and ranges[-1].continues_with(row):
                ranges[-1] = RowRange(ranges[-1].first, ranges[-1].length + 1)
            elif isinstance(row.result, list | dict) or row.outputs is not None:
                ranges.append(RowRange(row.model_copy(update=packed({"result": row.result, "outputs": row.outputs}))))
            else:
                ranges.append(RowRange(row))
        return cls(ranges)

    def __len__(self) -> int:
        return sum(each.length for each in self.ranges)

    def __iter__(self) -> Iterator[NodeStatus]:
        return (unpacked(each.row(offset)) for each in self.ranges for offset in range(each.length))

    def pages(self, size: int) -> Iterator["Rows"]:
        """Cuts the rows after every `size`, so that a changed row changes only its own page.

        Between those cuts it makes more where large values have added up.
        """
        page: list[RowRange] = []
        room, value_bytes = size, 0
        for each in self.ranges:
            done = 0
            while done < each.length:
                taken = min(room, each.length - done)
                page.append(each if taken == each.length else RowRange(each.row(done), taken))
                done, room = done + taken, room - taken
                if (value_bytes := value_bytes + row_value_size(each.first)) > _PAGE_VALUE_BYTES or not room:
                    yield Rows(page)
                    page, room, value_bytes = [], room or size, 0
        if page:
            yield Rows(page)


def as_state(shown: Iterable[NodeStatus]) -> Rows:
    """Returns a status's rows without the wait messages and fan-out results that were added for the reader."""

    def bare(row: NodeStatus) -> NodeStatus:
        expanded = row.items is not None
        holds_nodes = expanded or (row.nodes is not None and row.phase is NodePhase.RUNNING)
        explained = row.phase in (NodePhase.PENDING, NodePhase.QUEUED) or (holds_nodes and not row.phase.ended)
        added = ["message"] * explained + ["result", "result_text"] * expanded
        return row.model_copy(update=dict.fromkeys(added)) if added else row

    return Rows.of(map(bare, shown))
