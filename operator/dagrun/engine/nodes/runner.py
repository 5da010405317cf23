"""Defines what each kind of node does for itself, and how a node of any kind ends early.

The frontier decides when a node is ready. From there on, the runner of the node's kind takes it to its end.
"""

from typing import Protocol

from dagrun.api.messages import clip, first_line
from dagrun.api.phases import EventType, Halt, NodePhase, NodeReason
from dagrun.definition.node_expressions import Decision
from dagrun.engine.namespace_state import NamespaceState
from dagrun.engine.nodes.table import NodeState, NodeTable, earlier_attempts
from dagrun.engine.run.history import History
from dagrun.engine.work_budget import Sliced

MESSAGE_BYTES = 1024

_CANCELLATIONS = {
    Halt.CANCEL: (NodeReason.CANCELLED, "the run was cancelled"),
    Halt.FAIL_FAST: (NodeReason.FAIL_FAST, "another node failed, and the run's failurePolicy is FailFast"),
    Halt.RUN_TIMEOUT: (NodeReason.TIMEOUT, "the run timed out"),
}


class Runner(Protocol):
    """Runs the nodes of one kind."""

    def restore(self, node: NodeState) -> None:
        """Links the node to whatever its row says is under way in the cluster."""

    def adopt(self, node: NodeState) -> bool:
        """Takes over work that a former leader began for the node, and returns whether there was any."""

    def start(self, node: NodeState, decision: Decision) -> Sliced[None]:
        """Begins a node that is ready, or asks for the slots that it needs first."""

    def observe(self, node: NodeState) -> float | None:
        """Brings the row of a node that is under way up to date, and returns when to look at it again."""

    def cancel(self, node: NodeState, halt: Halt) -> None:
        """Ends the node because its run halts."""

    def stop(self, node: NodeState) -> None:
        """Stops whatever still runs for a node that has ended, or that starts over."""


class Endings:
    """Fails, skips and cancels nodes, and records the events for that."""

    def __init__(self, namespace_state: NamespaceState, history: History, table: NodeTable, fail_fast: bool) -> None:
        self.halt: Halt | None = None
        """A halt of the run that an ending calls for."""
        self._namespace_state = namespace_state
        self._history = history
        self._table = table
        self._fail_fast = fail_fast

    def fail(self, node: NodeState, reason: NodeReason, message: str) -> None:
        """Fails the node, with no retry."""
        ran = node.phase in (NodePhase.STARTING, NodePhase.RUNNING)
        self._table.update(
            node,
            phase=NodePhase.FAILED,
            reason=reason,
            message=clip(message, MESSAGE_BYTES),
            finished_at=node.row.finished_at if ran else self._namespace_state.now,
            ticket=None,
        )
        for name in self.record(EventType.NODE_FAILED, node):
            text = f"{name} failed ({reason}): {first_line(message, 500)}"
            self._history.event_log.notify(EventType.NODE_FAILED, text, warning=True, droppable=True)
        if self._fail_fast and node.fails_run:
            self.halt = self.halt or Halt.FAIL_FAST

    def skip(self, node: NodeState, reason: NodeReason, message: str) -> None:
        self._table.update(
            node, phase=NodePhase.SKIPPED, reason=reason, message=message, finished_at=self._namespace_state.now
        )

    def cancel(self, node: NodeState, halt: Halt) -> None:
        reason, message = _CANCELLATIONS[halt]
        if node.phase is NodePhase.BACKOFF:
            self._table.update(node, earlier_attempts=earlier_attempts(node.row))
        self._table.update(
            node,
            phase=NodePhase.CANCELLED,
            reason=reason,
            message=message,
            finished_at=self._namespace_state.now,
            ticket=None,
            retry_at=None,
        )

    def record(self, event_type: EventType, node: NodeState) -> list[str]:
        """Records an event for the node or for each item of a range, and returns the names of those that are kept."""
        row, event_log = node.row, self._history.event_log
        names = node.rows.names(event_log.skip_dropped(node.length))
        for name in names:
            event_log.record(
                self._namespace_state.now,
                event_type,
                [name],
                wave=row.wave,
                attempt=row.attempt,
                reason=row.reason,
                message=row.message,
            )
        self._namespace_state.budget.spend(len(names) / 2)
        return names
