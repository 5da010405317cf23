"""Tells those who wait for a node that it has ended, or that it runs again, and has them stepped."""

from collections.abc import Iterable

from dagrun.api.phases import NodePhase
from dagrun.engine.namespace_state import NamespaceState
from dagrun.engine.nodes.node_state import NodeState, with_contents
from dagrun.engine.nodes.worklist import Worklist
from dagrun.engine.work_budget import GLANCE


class Settling:
    """Keeps the counts of what each node, fan-out, graph and service waits for, and the nodes to step next."""

    def __init__(self, namespace_state: NamespaceState) -> None:
        self.work = Worklist()
        self._namespace_state = namespace_state
        self._held_items: dict[NodeState, Worklist] = {}

    def touch(self, node: NodeState) -> None:
        self.work.add(node)

    def touch_unended(self, nodes: Iterable[NodeState]) -> None:
        """Has those of these nodes stepped that have not ended, and so within them."""
        for node in with_contents(nodes):
            self._namespace_state.budget.spend(2 * GLANCE)
            if not node.phase.ended:
                self.work.add(node)

    def hold(self, item: NodeState) -> None:
        """Has an item stepped when another of its fan-out has ended."""
        assert item.parent is not None
        self._held_items.setdefault(item.parent, Worklist()).add(item)

    def forget(self, node: NodeState) -> None:
        """Drops a node that the run no longer has, or the held items of a fan-out that starts over."""
        self.work.discard(node)
        self._held_items.pop(node, None)

    def reopen(self, node: NodeState) -> None:
        """Makes those who depend on the node wait for it again."""
        node.outcome = None
        if node.settled:
            self.set_settled(node, False)
        self.set_released(node, False)
        self.work.add(node)

    def set_settled(self, node: NodeState, settled: bool) -> None:
        node.settled, change = settled, -node.length if settled else node.length
        if node.parent:
            self._count_unended(node.parent, change)
            held = self._held_items.get(node.parent) if settled else None
            while held:
                if (item := held.pop()).phase is NodePhase.PENDING:
                    self.work.add(item)
                    break
            return
        graph = node.graph
        self.set_released(node, settled)
        for name in node.definition.services:
            self._count_unended(graph.nodes[name], change)
        graph.unsettled += change
        graph.returned = None
        if graph.owner and not graph.unsettled:
            self.work.add(graph.owner)
        if not node.definition.is_finally:
            graph.unsettled_before_finally += change
            if graph.unsettled_before_finally == (0 if settled else 1):
                graph.ending = None
                self._count_unmet(graph.finalizers, change)

    def set_released(self, node: NodeState, released: bool) -> None:
        if node.released != released:
            node.released = released
            self._count_unmet(node.dependents, -1 if released else 1)

    def _count_unmet(self, waiters: list[NodeState] | tuple[()], change: int) -> None:
        self._namespace_state.budget.spend(GLANCE * len(waiters))
        for waiter in waiters:
            waiter.unmet += change
            if not waiter.unmet:
                self.work.add(waiter)

    def _count_unended(self, waiter: NodeState, change: int) -> None:
        waiter.unended += change
        if not waiter.unended:
            self.work.add(waiter)
