"""Converts a node's result between the text that it wrote, its status row, and the value that expressions read."""

import math
from collections.abc import Sequence

from dagrun.api.base import Json, JsonObject
from dagrun.api.phases import NodePhase
from dagrun.api.rows import unpack_result
from dagrun.api.status import NodeStatus
from dagrun.definition.cel.numbers import WRITTEN, plain, read_json, write_json

_DEEPEST = 64


def _survives_storage(value: Json, depth: int = 0) -> bool:
    """Returns whether the API server gives the value back as written.

    It turns 1.10 into 1.1, and rounds huge integers.
    """
    if depth > _DEEPEST or (isinstance(value, float) and not math.isfinite(value)):
        raise ValueError("not a JSON value that can be stored")
    if isinstance(value, dict):
        value = [*value, *value.values()]
    if isinstance(value, list):
        return {_survives_storage(each, depth + 1) for each in value} <= {True}
    if isinstance(value, str):
        value.encode()  # Raises on the lone surrogate that "\ud800" decodes to.
    if isinstance(value, WRITTEN):
        return False
    if isinstance(value, float):
        return not value.is_integer()
    return not isinstance(value, int) or abs(value) < 2**63


def result_fields(text: str) -> JsonObject:
    """Returns the status fields for the result that a container wrote: JSON if it parses, and otherwise text."""
    if not text:
        return {}
    try:
        value = read_json(text)
        return {"result": value} if _survives_storage(value) else {"result": plain(value), "result_text": text}
    except (ValueError, RecursionError):
        return {"result": text.removesuffix("\n")}


def result_of(row: NodeStatus) -> Json:
    """Returns the result in a node's status row, with each number as it was written."""
    return unpack_result(row.result) if row.result_text is None else read_json(row.result_text)


def fan_out_result_fields(items: Sequence[NodeStatus]) -> JsonObject:
    """Returns the fields that show a fan-out's result, which is the list of its items' results."""
    if all(item.result_text is None for item in items):
        return {"result": [unpack_result(item.result) for item in items]}
    results = [result_of(item) for item in items]
    return {"result": plain(results), "result_text": write_json(results)}


def gather_item_results(rows: Sequence[NodeStatus]) -> list[NodeStatus]:
    """Gives each ended fan-out the list of its items' results, which is too large to be stored twice."""
    return [
        row.model_copy(update=fan_out_result_fields(rows[index + 1 : index + 1 + row.items]))
        if row.items is not None and row.phase in (NodePhase.SUCCEEDED, NodePhase.FAILED)
        else row
        for index, row in enumerate(rows)
    ]
