"""Keeps the nodes that wait to be looked at, so that they are taken in declaration order."""

import heapq

from dagrun.engine.nodes.node_state import NodeState


class Worklist:
    """Holds each node at most once, and gives back the first by its path."""

    def __init__(self) -> None:
        self._serials: dict[NodeState, int] = {}
        self._heap: list[tuple[tuple[int, ...], int, NodeState]] = []
        self._serial = 0

    def __bool__(self) -> bool:
        return bool(self._serials)

    def add(self, node: NodeState) -> None:
        if node not in self._serials:
            self._serial += 1
            self._serials[node] = self._serial
            heapq.heappush(self._heap, (node.order, self._serial, node))

    def discard(self, node: NodeState) -> None:
        self._serials.pop(node, None)

    def first(self) -> NodeState:
        """Returns the first node, and leaves it in the list."""
        while self._serials.get(self._heap[0][2]) != self._heap[0][1]:
            heapq.heappop(self._heap)
        return self._heap[0][2]

    def pop(self) -> NodeState:
        node = self.first()
        heapq.heappop(self._heap)
        del self._serials[node]
        return node
