"""Fails a node that has waited too long for a slot or a lock, or that waits in a deadlock."""

from dagrun.api.base import format_duration
from dagrun.api.phases import NodeReason
from dagrun.engine.locks.claims import LockClaim
from dagrun.engine.locks.words import lock_wait
from dagrun.engine.nodes.admission import Admission
from dagrun.engine.nodes.node_state import NodeState
from dagrun.engine.nodes.runner import RunNodes
from dagrun.engine.queueing.queue_order import FRONT


class WaitLimits:
    """Applies `queueTimeout`, and the `startTimeout` of a node that a halted run has spared."""

    def __init__(self, nodes: RunNodes, admission: Admission) -> None:
        self._nodes = nodes
        self._admission = admission

    def apply_to(self, node: NodeState) -> bool:
        """Returns whether the node's wait has a limit, and so needs a timer."""
        return self._nodes.history.mode.halt is not None or node.settings.queue_timeout is not None

    def for_slot(self, node: NodeState) -> float | None:
        """Fails a queued node and its partners if its time is up, and otherwise returns when it will be."""
        nodes, entry = self._nodes, self._admission.entries.get(node)
        limit = entry and self._limit(node, entry.since, "slot", was_admitted=entry.ticket == FRONT)
        if not (entry and limit) or nodes.now < limit[0]:
            return limit[0] if limit else None
        _, reason, message = limit
        if reason is NodeReason.QUEUE_TIMEOUT:
            message += f": {nodes.namespace_state.queue.explain(entry, nodes.namespace_state.caps)}"
        for member in self._admission.retract(node):
            nodes.endings.fail(member, reason, message)
            nodes.settling.touch(member)
        return None

    def for_lock(self, node: NodeState, claim: LockClaim) -> float | None:
        """Fails a node that waits for a lock if it cannot go on waiting, and otherwise returns until when it can."""
        nodes, limit = self._nodes, self._limit(node, claim.since, "lock")
        if claim.deadlock:
            nodes.endings.fail(node, NodeReason.DEADLOCK, claim.deadlock)
        elif limit and nodes.now >= limit[0]:
            nodes.endings.fail(node, limit[1], f"{limit[2]}: {lock_wait(claim)}")
        elif limit:
            return limit[0]
        return None

    def _limit(
        self, node: NodeState, since: float, wanted: str, *, was_admitted: bool = False
    ) -> tuple[float, NodeReason, str] | None:
        mode, settings, limits = self._nodes.history.mode, node.settings, []
        if settings.queue_timeout is not None and not was_admitted:
            message = f"got no {wanted} within its queueTimeout of {format_duration(settings.queue_timeout)}"
            limits.append((since + settings.queue_timeout, NodeReason.QUEUE_TIMEOUT, message))
        if mode.halt:
            message = f"got no {wanted} within {format_duration(settings.start_timeout)} after the run had stopped"
            limits.append((max(since, mode.halted_at) + settings.start_timeout, NodeReason.START_TIMEOUT, message))
        return min(limits, default=None)
