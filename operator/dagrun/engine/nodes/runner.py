"""Defines what each kind of node does for itself, and how a node of any kind ends early.

The frontier decides when a node is ready. From there on, the runner of the node's kind takes it to its end.
"""

from collections.abc import Mapping
from typing import Protocol

from dagrun.api.base import JsonObject
from dagrun.api.messages import clip, first_line
from dagrun.api.names import job_name
from dagrun.api.phases import EventType, Halt, NodePhase, NodeReason
from dagrun.api.rows import large_value_size, text_size
from dagrun.api.spec import MAX_RUN_VALUE_BYTES, MAX_TOTAL_VALUE_BYTES, FailurePolicy
from dagrun.definition.model import Definition
from dagrun.definition.node_expressions import Decision
from dagrun.engine.attempt_state import AttemptState
from dagrun.engine.facts import AttemptId, StopCause
from dagrun.engine.namespace_state import NamespaceState
from dagrun.engine.nodes.expressions import Expressions
from dagrun.engine.nodes.failures import fails_run
from dagrun.engine.nodes.node_locks import NodeLocks
from dagrun.engine.nodes.node_state import NodeState, earlier_attempts
from dagrun.engine.nodes.settling import Settling
from dagrun.engine.nodes.table import NodeTable
from dagrun.engine.run.history import History
from dagrun.engine.work_budget import Sliced

MESSAGE_BYTES = 1024

CANCELLATIONS = {
    StopCause.CANCEL: (NodeReason.CANCELLED, "the run was cancelled"),
    StopCause.FAIL_FAST: (NodeReason.FAIL_FAST, "another node failed, and the run's failurePolicy is FailFast"),
    StopCause.RUN_TIMEOUT: (NodeReason.TIMEOUT, "the run timed out"),
    StopCause.LIMIT_EXCEEDED: (NodeReason.FAIL_FAST, "another node passed a limit on the size of the run"),
    StopCause.SUPERSEDED: (NodeReason.SUPERSEDED, "a later run has replaced this one"),
    StopCause.SUB_GRAPH_TIMEOUT: (NodeReason.TIMEOUT, "its sub-graph timed out"),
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

    def cancel(self, node: NodeState, cause: StopCause) -> None:
        """Ends the node because its run halts, or a sub-graph around it has timed out."""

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

    def fail(
        self, node: NodeState, reason: NodeReason, message: str, exit_code: int | None = None, *, reported: bool = False
    ) -> None:
        """Fails the node, with no retry. The failure of a container is `reported` if that of one of its nodes was."""
        ran = node.phase in (NodePhase.STARTING, NodePhase.RUNNING)
        self._table.update(
            node,
            phase=NodePhase.FAILED,
            reason=reason,
            message=clip(message, MESSAGE_BYTES),
            exit_code=exit_code,
            finished_at=(ran and node.row.finished_at) or self._namespace_state.now,
            ticket=None,
            retry_at=None,
        )
        for name in () if reported else self.record(EventType.NODE_FAILED, node):
            text = f"{clip(name, 400)} failed ({reason}): {first_line(message, 500)}"
            self._history.event_log.notify(EventType.NODE_FAILED, text, warning=True, droppable=True)
        # Recursion that has run away would go on in every other branch.
        halt = (
            Halt.LIMIT_EXCEEDED if reason is NodeReason.LIMIT_EXCEEDED else Halt.FAIL_FAST if self._fail_fast else None
        )
        if halt and fails_run(node):
            self.halt = self.halt or halt

    def skip(self, node: NodeState, reason: NodeReason, message: str) -> None:
        self._table.update(
            node, phase=NodePhase.SKIPPED, reason=reason, message=message, finished_at=self._namespace_state.now
        )

    def cancel(self, node: NodeState, cause: StopCause) -> None:
        reason, message = CANCELLATIONS[cause]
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
            deadline=None,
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


class RunNodes:
    """Holds what the runners of one run share."""

    def __init__(
        self, namespace_state: NamespaceState, history: History, definition: Definition, retired: Mapping[str, int]
    ) -> None:
        self.namespace_state = namespace_state
        self.history = history
        self.definition = definition
        self.table = NodeTable(definition.graph, retired)
        self.endings = Endings(
            namespace_state, history, self.table, definition.failure_policy is FailurePolicy.FAIL_FAST
        )
        self.expressions = Expressions(namespace_state, history, definition)
        self.settling = Settling(namespace_state)
        self.locks = NodeLocks(namespace_state, history, self.table, definition, self.settling)
        self.unclaimed: dict[AttemptState, None] = {}
        """The attempts that exist, and whose numbers the run has not taken."""

    @property
    def now(self) -> float:
        return self.namespace_state.now

    @property
    def halting(self) -> bool:
        """Returns whether an ending has called for a halt of the run, which is yet to be applied."""
        return self.endings.halt is not None and self.history.mode.halt is None

    def attempt_id(self, node: NodeState, number: int) -> AttemptId:
        run = self.history.run
        return AttemptId(run, node.name, number, job_name(run.name, run.uid, node.name, number))

    def value_refusal(self, fields: JsonObject) -> tuple[NodeReason, str] | None:
        """Returns why the run cannot keep the packed result and outputs in these fields, if it cannot."""
        result, outputs = fields.get("result"), fields.get("outputs")
        if self.table.total_value_bytes + text_size(result) + text_size(outputs) > MAX_TOTAL_VALUE_BYTES:
            return NodeReason.RESULT_TOO_LARGE, "the run's results and outputs pass 128 MiB together; use artifacts"
        if not (size := large_value_size(result, outputs)) or self.table.value_bytes + size <= MAX_RUN_VALUE_BYTES:
            return None
        return NodeReason.RESULT_TOO_LARGE, "the run's large results and outputs pass 32 MiB together; use artifacts"

    def begin_attempt(self, node: NodeState, phase: NodePhase, deadline: float | None) -> None:
        """Starts an attempt of a node that has no Job."""
        attempt = (node.row.attempt or 0) + 1
        self.table.update(
            node, phase=phase, attempt=attempt, admitted_at=self.now, started_at=self.now, deadline=deadline
        )
