"""Stops orphans: attempts that no row names and no node will adopt. Their attempt numbers stay taken."""

from collections.abc import Collection

from dagrun.api.phases import NodePhase
from dagrun.engine.attempt_state import AttemptState
from dagrun.engine.facts import RunId, StopCause
from dagrun.engine.namespace_state import NamespaceState
from dagrun.engine.nodes.job_runner import JobRunner
from dagrun.engine.nodes.table import NodeState, NodeTable


class Orphans:
    """Finds and stops the orphaned attempts of one run."""

    def __init__(self, namespace_state: NamespaceState, run: RunId, table: NodeTable, job_runner: JobRunner) -> None:
        self._namespace_state = namespace_state
        self._run = run
        self._table = table
        self._job_runner = job_runner
        self._unclaimed = namespace_state.usage.of_run(run.uid)

    def stop_nodeless(self) -> None:
        """Stops the attempts of nodes that the run does not have."""
        for attempt in self._namespace_state.usage.of_run(self._run.uid):
            if self._table.find(attempt.id.node) is None and attempt.exists:
                self._retire(attempt)

    def stop_premature(self, offered: Collection[NodeState], upstream_failed: Collection[NodeState]) -> bool:
        """Stops attempts that began on an upstream outcome which is lost, and returns whether there were any.

        A former leader began them and never stored that outcome. The ancestor now runs again or has failed, so their
        work would have no basis.
        """
        self._unclaimed = [attempt for attempt in self._unclaimed if attempt.exists and not self._claimed(attempt)]
        if not self._unclaimed:
            return False
        table = self._table
        waiting = [*offered, *(node for node in table if node.phase in (NodePhase.QUEUED, NodePhase.BACKOFF))]
        skipped = (node for node in table if node.phase is NodePhase.SKIPPED)
        barred = {node.name for node in (*table.descendants(waiting), *upstream_failed, *skipped)}
        for attempt in self._unclaimed:
            node = table.find(attempt.id.node)
            if node and node.name in barred:
                self._job_runner.stop_attempts(node)
            elif node is None and attempt.id.node.rpartition("[")[0] in barred:
                self._retire(attempt)
        return any(map(self._claimed, self._unclaimed))

    def _claimed(self, attempt: AttemptState) -> bool:
        node = self._table.find(attempt.id.node)
        return attempt.id.number <= ((node.row.attempt if node else self._table.retired.get(attempt.id.node)) or 0)

    def _retire(self, attempt: AttemptState) -> None:
        retired = self._table.retired
        retired[attempt.id.node] = max(attempt.id.number, retired.get(attempt.id.node, 0))
        if attempt.resident:
            self._namespace_state.stop(attempt, StopCause.LEFTOVER)
