"""Resets the rows of nodes that run again. Their clocks and budgets start over, and their attempt numbers go on."""

from collections.abc import Collection, Iterable, Iterator

from dagrun.api.phases import NodePhase
from dagrun.api.status import NodeStatus
from dagrun.engine.nodes.table import NodeState, NodeTable, earlier_attempts


def with_items(nodes: Iterable[NodeState]) -> Iterator[NodeState]:
    """Yields each node, followed by its items if it is a fan-out."""
    for node in nodes:
        yield node
        yield from node.items or ()


def reopened_rows(table: NodeTable, nodes: Collection[NodeState]) -> list[NodeStatus]:
    """Returns all of the run's rows, with those of `nodes` reset.

    A declared node starts over, and loses its items. An item starts over within its fan-out.
    """
    parents = {node.parent for node in nodes if node.parent}

    def row_of(node: NodeState) -> NodeStatus:
        row = node.row
        if node in nodes or node.parent in nodes:
            kept = {"attempt": row.attempt, "inbox": row.inbox, "earlier_attempts": earlier_attempts(row)}
            return NodeStatus(name=row.name, wave=row.wave).model_copy(update=kept)
        if node in parents:
            cleared = dict.fromkeys(("reason", "message", "finished_at"))
            return row.model_copy(update={"phase": NodePhase.RUNNING, **cleared})
        return row

    return [row_of(node) for node in table]
