"""Runs a node with `forEach`: gives it its items, and ends it when they have all ended."""

from dagrun.api.messages import counted, first_line
from dagrun.api.node_paths import item_path
from dagrun.api.phases import Halt, NodePhase, NodeReason
from dagrun.api.spec import MAX_NAME_LENGTH, MAX_NODES
from dagrun.definition.node_expressions import Decision
from dagrun.engine.namespace_state import NamespaceState
from dagrun.engine.nodes.job_runner import JobRunner
from dagrun.engine.nodes.runner import Endings
from dagrun.engine.nodes.table import NodeState, NodeTable
from dagrun.engine.work_budget import GLANCE, Sliced


class FanOutRunner:
    """Expands and gathers a run's fan-outs. A fan-out has no Job and takes no slot."""

    def __init__(
        self,
        namespace_state: NamespaceState,
        table: NodeTable,
        endings: Endings,
        job_runner: JobRunner,
    ) -> None:
        self._namespace_state = namespace_state
        self._table = table
        self._endings = endings
        self._job_runner = job_runner

    def restore(self, node: NodeState) -> None:
        self._job_runner.link_attempt(node)  # It may have had Jobs before an amendment gave it a `forEach`.

    def adopt(self, node: NodeState) -> bool:
        return False  # Its items adopt their own Jobs.

    def start(self, node: NodeState, decision: Decision) -> Sliced[None]:
        count = decision.items or 0
        if problem := self._refusal(node, count):
            self._endings.fail(node, NodeReason.EXPRESSION_ERROR, problem)
            return
        self._table.update(node, phase=NodePhase.RUNNING, items=count, started_at=self._namespace_state.now)
        yield from self._table.expand(node)

    def observe(self, node: NodeState) -> None:
        """Ends a fan-out once all its items are settled, with a phase that follows from theirs."""
        if node.items is None or node.unmet:
            return
        self._namespace_state.budget.spend(GLANCE * len(node.items))
        failed = [item for item in node.items if item.phase is NodePhase.FAILED]
        cancelled = next((item for item in node.items if item.phase is NodePhase.CANCELLED), None)
        node.scope = None
        self._table.update(node, finished_at=self._namespace_state.now)
        if cancelled and not (failed and failed[0].fails_run):
            self._table.update(node, phase=cancelled.phase, reason=cancelled.row.reason, message=cancelled.row.message)
        elif failed:
            first, share = (
                failed[0].row,
                f"{sum(item.length for item in failed)} of {counted(node.row.items or 0, 'item')}",
            )
            message = f"{share} failed; {first.name}: {first_line(first.message)}"
            self._table.update(node, phase=NodePhase.FAILED, reason=first.reason, message=message)
        else:
            self._table.update(node, phase=NodePhase.SUCCEEDED)

    def cancel(self, node: NodeState, halt: Halt) -> None:
        if node.items is None:  # Otherwise it ends when its items have.
            self._endings.cancel(node, halt)

    def stop(self, node: NodeState) -> None:
        self._job_runner.stop(node)

    def _refusal(self, node: NodeState, count: int) -> str | None:
        if self._table.size - 1 + count > MAX_NODES:
            return f"forEach gave {count} items, but a run has at most {MAX_NODES} nodes, also after fan-out"
        if count and len(item_path(node.name, count - 1)) > MAX_NAME_LENGTH:
            return f"the names of its {count} items would have more than {MAX_NAME_LENGTH} characters"
        return None
