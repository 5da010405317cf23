"""Chooses and shortens the node rows that a status shows, to fit a byte budget."""

import json
from collections.abc import Sequence
from dataclasses import dataclass

from dagrun.api.base import stored_size
from dagrun.api.messages import clip
from dagrun.api.phases import NodePhase
from dagrun.api.status import NodeStatus
from dagrun.definition.results import fan_out_result_fields
from dagrun.engine.namespace_state import NamespaceState
from dagrun.engine.nodes.frontier import Frontier
from dagrun.engine.nodes.table import NodeState
from dagrun.engine.status.wait_reasons import node_wait

MAX_ROWS = 250
_RESULT_BYTES = 96 * 1024
_INBOX_BYTES = 1024
_ROW_BYTES = 450
_EARLIER_ATTEMPT_BYTES = 210
_NO_RESULT = {"result": None, "result_text": None}
_INTEREST = {
    NodePhase.FAILED: 0,
    NodePhase.RUNNING: 1,
    NodePhase.STARTING: 2,
    NodePhase.BACKOFF: 2,
    NodePhase.QUEUED: 3,
    NodePhase.PENDING: 4,
}


@dataclass(frozen=True, slots=True)
class Shown:
    """Holds the rows that fit in a status."""

    rows: list[NodeStatus]
    whole: bool
    """A new leader could go on from these rows alone."""


def shown_rows(namespace_state: NamespaceState, frontier: Frontier, room: int) -> Shown:
    """Returns the rows that fit in `room` bytes. If not all fit, failed and active nodes come first."""
    nodes = list(frontier.table)
    chosen = sorted(nodes, key=lambda node: (_INTEREST.get(node.phase, 5), node.row.ticket or 0))[:MAX_ROWS]
    rows, whole = _cut_results(
        [_row(namespace_state, frontier, node) for node in chosen], min(_RESULT_BYTES, room // 4)
    )
    kept: dict[NodeState, NodeStatus] = {}
    room -= min(_RESULT_BYTES, room // 4)
    for node, row in zip(chosen, rows, strict=True):
        if row.inbox and len(row.inbox.encode()) > _INBOX_BYTES:
            row, whole = row.model_copy(update={"inbox": clip(row.inbox, _INBOX_BYTES)}), False
        room -= _ROW_BYTES + stored_size(f"{row.name}{row.message}{row.inbox}")
        room -= _EARLIER_ATTEMPT_BYTES * len(row.earlier_attempts or ())
        if room < 0:
            break
        kept[node] = row
    if len(kept) < len(nodes):
        return Shown(list(kept.values()), whole=False)
    return Shown([kept[node] for node in nodes], whole)


def _row(namespace_state: NamespaceState, frontier: Frontier, node: NodeState) -> NodeStatus:
    if node.items is not None and node.phase in (NodePhase.SUCCEEDED, NodePhase.FAILED):
        return node.row.model_copy(update=fan_out_result_fields([item.row for item in node.items]))
    if node.phase in (NodePhase.PENDING, NodePhase.QUEUED) or (node.fans_out and not node.phase.ended):
        return node.row.model_copy(update={"message": node_wait(namespace_state, frontier, node)})
    return node.row


def _cut_results(rows: Sequence[NodeStatus], budget: int) -> tuple[list[NodeStatus], bool]:
    """Cuts results to fit the budget, and returns the rows and whether none was cut.

    Short results stay whole, and the long ones share what is left.
    """
    texts = {
        index: row.result if isinstance(row.result, str) else json.dumps(row.result, ensure_ascii=False)
        for index, row in enumerate(rows)
        if row.result is not None
    }
    sizes = {index: stored_size(text + (rows[index].result_text or "")) for index, text in texts.items()}
    result, whole = list(rows), True
    for done, index in enumerate(sorted(sizes, key=sizes.__getitem__)):
        share = budget // (len(sizes) - done)
        budget -= min(share, sizes[index])
        if sizes[index] > share:
            start = texts[index][: min(share, 1024)]
            while stored_size(start) > max(share, 2):
                start = start[: len(start) // 2]
            cut = {"result": start, "result_text": None, "result_truncated": True}
            result[index], whole = rows[index].model_copy(update=cut), False
    return result, whole


def as_state(rows: Sequence[NodeStatus]) -> list[NodeStatus]:
    """Returns shown rows without the wait messages and fan-out results that were added for the reader."""

    def bare(row: NodeStatus) -> NodeStatus:
        explained = row.phase in (NodePhase.PENDING, NodePhase.QUEUED) or (
            row.items is not None and not row.phase.ended
        )
        changes = ({"message": None} if explained else {}) | ({} if row.items is None else _NO_RESULT)
        return row.model_copy(update=changes) if changes else row

    return [bare(row) for row in rows]
