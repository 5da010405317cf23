"""Skips the nodes whose trigger is not met.

A skip for a failed dependency waits until the run is quiet, so that a Retry can still revive that dependency.
"""

from collections.abc import Iterable

from dagrun.api.phases import NodeReason, WaitReason
from dagrun.engine.nodes.node_state import NodeState
from dagrun.engine.nodes.runner import RunNodes
from dagrun.engine.nodes.triggers import skip_message, skip_reason
from dagrun.engine.work_budget import GLANCE, Sliced


class Skips:
    """Applies the triggers of a run's nodes, and keeps those whose skip is put off."""

    def __init__(self, nodes: RunNodes) -> None:
        self.put_off: dict[NodeState, None] = {}
        self._nodes = nodes

    def is_triggered(self, node: NodeState) -> bool:
        """Returns whether the node is to run. Otherwise it skips the node, or puts that off."""
        nodes, dependencies = self._nodes, node.dependencies()
        nodes.namespace_state.budget.spend(2 * GLANCE * len(dependencies))
        reason = skip_reason(node.definition.trigger, dependencies)
        if reason is NodeReason.UPSTREAM_FAILED and (nodes.halting or not (node.skip_now or node.skips_at_once)):
            self.put_off[node] = None
            nodes.table.update(node, wait_reason=WaitReason.FAILED_DEPENDENCY)
        elif reason:
            nodes.endings.skip(node, reason, skip_message(reason, dependencies))
        return reason is None

    def hasten(self, nodes: Iterable[NodeState]) -> Sliced[None]:
        """Lets these nodes and their ancestors be skipped without waiting for the run to be quiet."""
        stack = list(nodes)
        while stack:
            node = stack.pop()
            if not (node.skip_now or node.settled):
                node.skip_now = True
                stack += node.dependencies()
                if node in self.put_off:
                    self._nodes.settling.touch(node)
            yield GLANCE
