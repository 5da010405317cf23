"""Enforces one `maxParallel`, of a run, a sub-graph or a fan-out.

Nodes pass in order, so single ones cannot starve a group.
"""

import bisect
import math
from dataclasses import dataclass

from dagrun.engine.nodes.node_state import NodeState


@dataclass(slots=True, eq=False)
class Candidate:
    """Holds what asks for slots as one: a node, a group that gets all its slots or none, or a range of items."""

    nodes: tuple[NodeState, ...]
    place: tuple[int, int, int] = (0, 0, 0)
    """Whether it is new to the queue, its negated priority, and its turn.

    The lowest passes first, and equal ones pass in declaration order."""
    limit: "ParallelismLimit | None" = None
    """The limit at which it waits."""


def _rank(candidate: Candidate) -> tuple[tuple[int, int, int], tuple[int, ...]]:
    return candidate.place, candidate.nodes[0].order


class ParallelismLimit:
    """Counts the nodes that have passed a limit, and keeps in order those that wait at it."""

    def __init__(
        self, limit: int | None, holder: NodeState | None = None, outer: "ParallelismLimit | None" = None
    ) -> None:
        self.limit = limit
        self.holder = holder
        """The fan-out or sub-graph whose limit it is; None for the run's."""
        self.outer = outer
        """The limit that a node comes to after this one."""
        self.waiting: list[Candidate] = []
        self._inside: dict[NodeState, int] = {}
        self._used = 0

    @property
    def room(self) -> float:
        return math.inf if self.limit is None else self.limit - self._used

    def next(self) -> Candidate | None:
        """Returns the first candidate if it fits, or for a range if its first item does."""
        return self.waiting[0] if self.waiting and len(self.waiting[0].nodes) <= self.room else None

    def wait(self, candidate: Candidate) -> None:
        candidate.limit = self
        bisect.insort(self.waiting, candidate, key=_rank)

    def stop_waiting(self, candidate: Candidate) -> None:
        candidate.limit = None
        del self.waiting[bisect.bisect_left(self.waiting, _rank(candidate), key=_rank)]

    def sort_by_declaration(self) -> None:
        for candidate in self.waiting:
            candidate.place = (1, candidate.place[1], 0)
        self.waiting.sort(key=_rank)

    def count(self, node: NodeState, occupies: bool) -> None:
        """Sets whether the node, or each item of the range, counts against the limit. A service never does."""
        self._used -= self._inside.pop(node, 0)
        if occupies and self.limit is not None and not node.is_service:
            self._inside[node] = node.length
            self._used += node.length

    def note_split(self, head: NodeState, rest: NodeState) -> None:
        if rest in self._inside:
            self.count(head, True)
            self.count(rest, True)


class ParallelismLimits:
    """Finds the limits that each node of a run has to pass."""

    def __init__(self, limit: int | None) -> None:
        self.of_run = ParallelismLimit(limit)
        self.changed: dict[ParallelismLimit, None] = {}
        """The limits of fan-outs and sub-graphs that may have room again."""
        self._chains: dict[NodeState | None, tuple[ParallelismLimit, ...]] = {None: (self.of_run,)}

    def of(self, node: NodeState) -> tuple[ParallelismLimit, ...]:
        """Returns the node's limits from the outside in, and marks the inner ones as changed."""
        chain = self._within(node.container)
        for limit in chain[1:]:
            self.changed[limit] = None
        return chain

    def forget(self, container: NodeState) -> None:
        self._chains.pop(container, None)

    def _within(self, container: NodeState | None) -> tuple[ParallelismLimit, ...]:
        if container not in self._chains:
            assert container is not None
            chain, limit = self._within(container.container), limit_of(container)
            self._chains[container] = (
                chain if limit is None else (*chain, ParallelismLimit(limit, container, chain[-1]))
            )
        return self._chains[container]


def limit_of(container: NodeState) -> int | None:
    """Returns how many of the Jobs within a fan-out or a sub-graph may be under way at once."""
    declared = container.definition
    if container.fans_out:
        return None if declared.kind else container.settings.max_parallel
    own = None if container.parent else container.settings.max_parallel
    return min(filter(None, (own, declared.graph.max_parallel if declared.graph else None)), default=None)
