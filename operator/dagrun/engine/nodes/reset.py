"""Resets the nodes that run again. Their clocks and budgets start over, and their attempt numbers go on."""

from collections.abc import Callable, Collection, Iterable

from dagrun.api.phases import NodePhase, NodeReason
from dagrun.api.status import NodeStatus
from dagrun.engine.nodes.admission import Admission
from dagrun.engine.nodes.node_state import NodeState, earlier_attempts, with_contents
from dagrun.engine.nodes.orphans import Orphans
from dagrun.engine.nodes.retry import oom_kills_after
from dagrun.engine.nodes.runner import RunNodes
from dagrun.engine.work_budget import GLANCE, Sliced


class Reset:
    """Makes nodes Pending again, and reopens the fan-outs and sub-graphs around them."""

    def __init__(
        self, nodes: RunNodes, admission: Admission, orphans: Orphans, take_back: Callable[[NodeState], None]
    ) -> None:
        self._nodes = nodes
        self._table = nodes.table
        self._admission = admission
        self._orphans = orphans
        self._take_back = take_back

    def run_again(self, nodes: Collection[NodeState], containers: Iterable[NodeState] = ()) -> Sliced[None]:
        """Stops the attempts of these nodes, and makes them Pending. Their descendants must be among them.

        `containers` are reopened too, and keep all that they hold.
        """
        outermost = [node for node in nodes if not any(each in nodes for each in node.containers())]
        opened: set[NodeState] = set()
        for each in (*containers, *(node.container for node in outermost)):
            while each and each not in opened:
                opened.add(each)
                self._reopen(each)
                each = each.container
                yield 0.7
        for node in outermost:
            yield from self.start_over(node)

    def start_over(self, node: NodeState) -> Sliced[None]:
        """Makes one node Pending. A fan-out or a sub-graph loses what it holds."""
        yield from self.drop_contents(node)
        self._take_back(node)
        self._nodes.settling.reopen(node)
        if node.phase is not NodePhase.PENDING or node.row.wait_reason or node.row.attempt:
            self._table.replace(node, _pending_row(node))
            self._admission.note_change(node)
            yield 0.5
        yield 0.2 + GLANCE * len(node.dependents)

    def drop_contents(self, container: NodeState) -> Sliced[None]:
        """Removes the items of a fan-out, or the nodes of a sub-graph, at any depth."""
        if container.items is None and container.inner is None:
            return
        contents = list(with_contents(container.parts))
        for node in contents:
            self._take_back(node)
            yield 0.5
        for node in contents:
            self._admission.forget(node)
            self._table.drop(node)
            self._nodes.settling.forget(node)
            self._nodes.expressions.undecided.discard(node)
            if node.row.attempt:
                self._orphans.note(node.name, None)
            yield 0.5
        self._nodes.settling.forget(container)
        for node in (container, *contents):
            self._admission.forget_limit(node)
            self._table.collapse(node)
        self._table.update(container, items=None, nodes=None)

    def _reopen(self, container: NodeState) -> None:
        """Has a fan-out go on at once. A sub-graph starts again in its turn, since `maxParallel` may hold it back."""
        self._nodes.settling.reopen(container)
        if container.fans_out:
            cleared = dict.fromkeys(("reason", "message", "exit_code", "finished_at"))
            self._table.update(container, phase=NodePhase.RUNNING, **cleared)
        elif container.phase is not NodePhase.RUNNING or container.row.reason is NodeReason.TIMEOUT:
            self._table.replace(container, _pending_row(container).model_copy(update={"nodes": container.row.nodes}))
        self._nodes.expressions.forget(container)


def _pending_row(node: NodeState) -> NodeStatus:
    row = node.row
    kept = {
        "attempt": row.attempt,
        "inbox": row.inbox,
        "earlier_attempts": earlier_attempts(row),
        "previous": node.as_previous(),
        "oom_kills": oom_kills_after(node) if node.phase is NodePhase.FAILED else None,
    }
    return NodeStatus(name=row.name, kind=row.kind, wave=row.wave).model_copy(update=kept)
