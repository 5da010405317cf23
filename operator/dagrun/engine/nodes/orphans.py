"""Stops orphans: attempts that no row names and no node will adopt. Their attempt numbers stay taken."""

from collections.abc import Iterable

from dagrun.api.node_paths import possible_containers
from dagrun.api.phases import NodePhase
from dagrun.engine.attempt_state import AttemptState
from dagrun.engine.facts import StopCause
from dagrun.engine.nodes.descendants import descendants
from dagrun.engine.nodes.job_runner import JobRunner
from dagrun.engine.nodes.node_state import NodeState
from dagrun.engine.nodes.runner import RunNodes
from dagrun.engine.work_budget import GLANCE, Sliced


class Orphans:
    """Finds and stops the orphaned attempts of one run."""

    def __init__(self, nodes: RunNodes, job_runner: JobRunner) -> None:
        self._namespace_state = nodes.namespace_state
        self._run = nodes.history.run
        self._table = nodes.table
        self._job_runner = job_runner
        self._nodeless: dict[str, None] = {}
        self._unclaimed = nodes.unclaimed

    def note(self, path: str, node: NodeState | None) -> None:
        """Looks for orphans among the attempts that carry this node's name."""
        if node is None:
            self._nodeless[path] = None
        for attempt in self._namespace_state.usage.of_node(self._run.uid, path).values():
            if attempt.exists and not self._claimed(attempt, node):
                self._unclaimed[attempt] = None

    def stop_nodeless(self) -> Sliced[None]:
        """Stops the attempts of nodes that the run does not have."""
        paths, self._nodeless = self._nodeless, {}
        for path in paths:
            if self._table.find(path) is None:
                for attempt in list(self._namespace_state.usage.of_node(self._run.uid, path).values()):
                    if attempt.exists:
                        self._retire(attempt)
            yield 0.5

    def stop_premature(self, offered: Iterable[NodeState], upstream_failed: Iterable[NodeState]) -> Sliced[bool]:
        """Stops attempts that began on an upstream outcome which is lost, and returns whether there were any.

        A former leader began them and never stored that outcome. The ancestor now runs again or has failed, so their
        work would have no basis.
        """
        table, stopped = self._table, False
        for attempt in list(self._unclaimed):
            if not attempt.exists or self._claimed(attempt, table.find(attempt.id.node)):
                del self._unclaimed[attempt]
            yield 4 * GLANCE
        if not self._unclaimed:
            return False
        behind = yield from descendants([*offered, *table.in_phases(NodePhase.QUEUED, NodePhase.BACKOFF)])
        barred = {node.name for node in (*behind, *upstream_failed, *table.in_phases(NodePhase.SKIPPED))}
        for attempt in self._unclaimed:
            node = table.find(attempt.id.node)
            if node and node.name in barred:
                self._job_runner.stop(node)
            elif node is None and not barred.isdisjoint(possible_containers(attempt.id.node)):
                self._retire(attempt)
            stopped |= self._claimed(attempt, node)
            yield 0.5
        return stopped

    def is_claimed(self, attempt: AttemptState) -> bool:
        """Returns whether the run has taken the attempt's number."""
        return self._claimed(attempt, self._table.find(attempt.id.node))

    def _claimed(self, attempt: AttemptState, node: NodeState | None) -> bool:
        return attempt.id.number <= (node.rows.last_attempt if node else self._table.retired_attempt(attempt.id.node))

    def _retire(self, attempt: AttemptState) -> None:
        retired = self._table.retired
        retired[attempt.id.node] = max(attempt.id.number, retired.get(attempt.id.node, 0))
        if attempt.resident:
            self._namespace_state.stop(attempt, StopCause.LEFTOVER)
