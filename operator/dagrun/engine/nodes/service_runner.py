"""Runs a node with `service`: a Job whose dependents start when its pod is ready, and which ends when they have."""

from collections.abc import Iterator

from dagrun.api.phases import NodePhase, NodeReason
from dagrun.definition.node_expressions import Decision
from dagrun.engine.facts import StopCause
from dagrun.engine.nodes.descendants import users_of
from dagrun.engine.nodes.job_runner import JobRunner
from dagrun.engine.nodes.node_state import NodeState, with_contents
from dagrun.engine.nodes.runner import RunNodes
from dagrun.engine.nodes.triggers import AFTER_FAILURE
from dagrun.engine.work_budget import GLANCE, Sliced


def services_of(node: NodeState, *, vital: bool = False) -> Iterator[NodeState]:
    """Yields the services that the node, or a sub-graph around it, descends from.

    No service is `vital` to a node that runs after a failure, nor to what such a node holds.
    """
    while not (vital and node.definition.trigger in AFTER_FAILURE):
        yield from (node.graph.nodes[name] for name in node.definition.services)
        if not node.graph.within_services or node.graph.owner is None:
            return
        node = node.graph.owner


def failed_service(node: NodeState) -> NodeState | None:
    """Returns a service that the node needs, and that has failed."""
    if not (node.definition.services or node.graph.within_services):
        return None
    return next((service for service in services_of(node, vital=True) if service.fails_graph), None)


class ServiceRunner:
    """Releases the dependents of a run's services, and stops each service when its descendants have ended.

    A service is Starting until its pod is ready. `JobRunner` follows its Job.
    """

    def __init__(self, nodes: RunNodes, job_runner: JobRunner) -> None:
        self._nodes = nodes
        self._job_runner = job_runner

    def restore(self, node: NodeState) -> None:
        self._job_runner.restore(node)

    def adopt(self, node: NodeState) -> bool:
        return self._job_runner.adopt(node)

    def start(self, node: NodeState, decision: Decision) -> Sliced[None]:
        return self._job_runner.start(node, decision)

    def observe(self, node: NodeState) -> float | None:
        nodes, attempt, was_ready = self._nodes, node.attempt, node.phase is NodePhase.RUNNING
        if (
            attempt
            and attempt.followed
            and (attempt.stop_cause is StopCause.SERVED or (was_ready and not node.unended))
        ):
            nodes.namespace_state.stop(attempt, StopCause.SERVED)
            attempt.followed = False
            nodes.table.update(node, phase=NodePhase.SUCCEEDED, message=None, finished_at=nodes.now)
            return None
        wake_at = self._job_runner.observe(node)
        if node.phase is NodePhase.RUNNING and not (node.released and was_ready):
            nodes.history.write_barrier += not was_ready  # Its pod may be gone when a new leader looks.
            nodes.settling.set_released(node, True)
            users = users_of(node)
            for each in with_contents(() if was_ready else users):
                nodes.expressions.forget(each)  # It may have another address now.
                nodes.namespace_state.budget.spend(GLANCE)
            nodes.settling.touch_unended(users)
        return wake_at

    def cancel(self, node: NodeState, cause: StopCause) -> None:
        self._job_runner.cancel(node, cause)

    def stop(self, node: NodeState) -> None:
        self._job_runner.stop(node)
        if node.phase.ended and node.unended and not node.settled:
            self._nodes.settling.touch_unended(users_of(node))

    def fail_user(self, node: NodeState, service: NodeState) -> None:
        """Fails a node whose service has failed."""
        self._job_runner.abort(node, StopCause.SERVICE_FAILED)
        self._nodes.endings.fail(node, NodeReason.SERVICE_FAILED, f"its service {service.name} failed")

    def deny(self, node: NodeState, message: str) -> None:
        """Fails a service that keeps the queue from moving."""
        self._job_runner.abort(node, StopCause.NO_ROOM)
        self._nodes.endings.fail(node, NodeReason.RESIDENCY_DENIED, message)
        self._nodes.settling.touch(node)
