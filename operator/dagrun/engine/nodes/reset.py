"""Resets the nodes that run again. Their clocks and budgets start over, and their attempt numbers go on."""

from collections.abc import Collection

from dagrun.api.phases import NodePhase
from dagrun.api.status import NodeStatus
from dagrun.engine.nodes.frontier import Frontier
from dagrun.engine.nodes.table import NodeState, earlier_attempts
from dagrun.engine.work_budget import GLANCE, Sliced


def reset_nodes(frontier: Frontier, nodes: Collection[NodeState]) -> Sliced[None]:
    """Stops the attempts of these nodes, and makes them Pending. Their descendants must be among them.

    A declared node starts over, and loses its items. An item starts over within its fan-out.
    """
    table = frontier.table
    for node in nodes:
        if node.parent in nodes:
            continue
        if node.parent:
            frontier.reopen(node.parent)
            table.update(node.parent, phase=NodePhase.RUNNING, reason=None, message=None, finished_at=None)
        if node.items is not None:
            for item in node.items:
                frontier.drop(item)
                yield 1
            table.drop_items(node)
        frontier.take_back(node)
        frontier.reopen(node)
        if (row := node.row).phase is not NodePhase.PENDING or row.wait_reason or row.attempt:
            kept = {"attempt": row.attempt, "inbox": row.inbox, "earlier_attempts": earlier_attempts(row)}
            table.replace(node, NodeStatus(name=row.name, wave=row.wave).model_copy(update=kept))
            yield 0.5
        yield 0.2 + GLANCE * len(node.dependents)
