"""Runs a node with `approval` or `wait`, which is Waiting until a request answers it or its time has come."""

from dagrun.api.base import Json, format_duration, format_time, parse_duration, parse_moment
from dagrun.api.messages import clip, first_line
from dagrun.api.phases import NodePhase, NodeReason
from dagrun.api.rows import packed
from dagrun.definition.node_expressions import Decision
from dagrun.definition.results import value_fields
from dagrun.engine.facts import StopCause
from dagrun.engine.nodes.job_runner import JobRunner
from dagrun.engine.nodes.node_state import NodeState
from dagrun.engine.nodes.runner import MESSAGE_BYTES, RunNodes
from dagrun.engine.work_budget import Sliced


class WaitRunner:
    """Starts and ends a run's approvals and waits. They have no Job and take no slot."""

    def __init__(self, nodes: RunNodes, job_runner: JobRunner) -> None:
        self._nodes = nodes
        self._table = nodes.table
        self._job_runner = job_runner

    def restore(self, node: NodeState) -> None:
        self._job_runner.link_attempt(node)  # It may have had Jobs before an amendment changed its kind.

    def adopt(self, node: NodeState) -> bool:
        return False

    def start(self, node: NodeState, decision: Decision) -> Sliced[None]:
        nodes, approval = self._nodes, node.settings.approval
        if approval is None:
            deadline = parse_moment(node.settings.wait or 0, nodes.now)
            nodes.begin_attempt(node, NodePhase.WAITING, deadline)
            self._table.update(node, message=f"waits until {format_time(round(deadline))}")
        else:
            timeout, message = approval.get("timeout"), clip(approval.get("message") or "", MESSAGE_BYTES)
            nodes.begin_attempt(
                node, NodePhase.WAITING, None if timeout is None else nodes.now + parse_duration(timeout)
            )
            self._table.update(node, message=message or None)
            asked = f"{node.name} waits for an approval{f': {first_line(message)}' if message else ''}"
            nodes.history.event_log.notify("ApprovalNeeded", clip(asked, 1000), droppable=True)
        nodes.history.waves.admit(node)
        yield 0.5

    def observe(self, node: NodeState) -> float | None:
        """Ends a wait whose time has come, and an approval that has timed out."""
        deadline, approval = node.row.deadline, node.settings.approval
        if node.phase is not NodePhase.WAITING or deadline is None:
            return None
        if self._nodes.now < deadline:
            return deadline
        if approval is None:
            self._succeed(node, None, None)
            return None
        unanswered = f"got no answer within {format_duration(deadline - (node.row.started_at or deadline))}"
        if approval.get("default") is None:
            self._fail(node, NodeReason.TIMEOUT, unanswered)
        else:
            self._succeed(node, approval["default"], f"{unanswered}, and took its default")
        return None

    def cancel(self, node: NodeState, cause: StopCause) -> None:
        self._nodes.endings.cancel(node, cause)

    def stop(self, node: NodeState) -> None:
        self._job_runner.stop(node)

    def approve(self, node: NodeState, value: Json, by: str | None) -> None:
        self._table.update(node, by=by)
        self._succeed(node, value, f"approved by {by}" if by else "approved")

    def reject(self, node: NodeState, why: str | None, by: str | None) -> None:
        self._table.update(node, by=by)
        self._fail(node, NodeReason.REJECTED, "rejected" + (f" by {by}" if by else "") + (f": {why}" if why else ""))

    def _succeed(self, node: NodeState, value: Json, message: str | None) -> None:
        try:
            result = {} if value is None else packed(value_fields(value))
        except ValueError as error:
            self._fail(node, NodeReason.RESULT_TOO_LARGE, f"its default {error}")
            return
        self._table.update(node, phase=NodePhase.SUCCEEDED, message=message, finished_at=self._nodes.now, **result)
        self._ended(node)

    def _fail(self, node: NodeState, reason: NodeReason, message: str) -> None:
        self._nodes.endings.fail(node, reason, message)
        self._ended(node)

    def _ended(self, node: NodeState) -> None:
        self._table.update(node, deadline=None)
        self._nodes.history.write_barrier += 1  # No Job tells a new leader of this ending.
        self._nodes.settling.touch(node)
