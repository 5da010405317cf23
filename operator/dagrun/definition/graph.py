"""Orders and analyses a dependency graph. Nothing here recurses, so a graph may have any depth.

`edges` maps each name, in declaration order, to its dependencies. A dependency that is no key is ignored.
"""

import heapq
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence

Edges = Mapping[str, Sequence[str]]


def topological_order(edges: Edges) -> list[str]:
    """Returns the names with dependencies first, and otherwise as declared.

    A node on a cycle, or behind one, is left out.
    """
    names = list(edges)
    dependents: dict[str, list[int]] = {name: [] for name in names}
    waiting = [0] * len(names)
    for index, name in enumerate(names):
        for dependency in edges[name]:
            if dependency in dependents:
                dependents[dependency].append(index)
                waiting[index] += 1
    ready = [index for index, count in enumerate(waiting) if not count]
    order = []
    while ready:
        order.append(names[heapq.heappop(ready)])
        for index in dependents[order[-1]]:
            waiting[index] -= 1
            if not waiting[index]:
                heapq.heappush(ready, index)
    return order


def waves(edges: Edges) -> dict[str, int]:
    """Returns each node's wave: 0 for a root, and otherwise one past its deepest dependency."""
    depth: dict[str, int] = {}
    for name in topological_order(edges):
        depth[name] = 1 + max([depth[each] for each in edges[name] if each in depth], default=-1)
    return {name: depth[name] for name in edges if name in depth}


def critical_path(edges: Edges, weights: Mapping[str, float] | None = None) -> list[str]:
    """Returns the chain with the greatest total weight, dependencies first.

    Without `weights` each node counts 1. With them, a node that has none counts 0.
    """
    total: dict[str, tuple[float, int]] = {}
    previous: dict[str, str | None] = {}
    for name in topological_order(edges):
        heaviest = max((each for each in edges[name] if each in total), key=total.__getitem__, default=None)
        weight, length = (0, 0) if heaviest is None else total[heaviest]
        total[name] = (weight + (1 if weights is None else weights.get(name, 0)), length + 1)
        previous[name] = heaviest
    path = []
    last = max(total, key=total.__getitem__, default=None)
    while last is not None:
        path.append(last)
        last = previous[last]
    return path[::-1]


def descendant_counts(edges: Edges) -> dict[str, int]:
    """Returns, for each node, how many nodes depend on it, directly or not."""
    below = dict.fromkeys(edges, 0)
    for bit, name in enumerate(reversed(topological_order(edges))):
        blocked = below[name] | 1 << bit
        for dependency in edges[name]:
            if dependency in below:
                below[dependency] |= blocked
    return {name: bits.bit_count() for name, bits in below.items()}


class Ancestry:
    """Looks up the ancestors of nodes. A set of nodes is the bits of one integer, so an edge costs one `or`."""

    def __init__(self, edges: Edges) -> None:
        self._order = topological_order(edges)
        self._place = {name: place for place, name in enumerate(self._order)}
        self._lines: dict[str, int] = {}
        for place, name in enumerate(self._order):
            line = 1 << place
            for dependency in edges[name]:
                line |= self._lines.get(dependency, 0)
            self._lines[name] = line

    def __contains__(self, name: str) -> bool:
        """Returns whether the node's ancestors are known. They are not on a cycle or behind one."""
        return name in self._lines

    def of(self, name: str) -> int:
        """Returns the node's ancestors as a bit set."""
        return self._lines[name] ^ 1 << self._place[name]

    def bits(self, names: Iterable[str]) -> int:
        return sum(1 << self._place[name] for name in set(names) if name in self._place)

    def names(self, bits: int) -> Iterator[str]:
        while bits:
            place = bits.bit_length() - 1
            bits ^= 1 << place
            yield self._order[place]


def find_cycles(edges: Edges) -> list[list[str]]:
    """Returns a shortest cycle through the first node of each strongly connected component that has one.

    A cycle reads `[a, b, c, a]`, where `a` depends on `b`.
    """
    ordered = set(topological_order(edges))
    rest = {name: each for name, each in edges.items() if name not in ordered}
    position = {name: index for index, name in enumerate(rest)}
    cycles = [_shortest_cycle(rest, min(knot, key=position.__getitem__), knot) for knot in _knots(rest)]
    return sorted(filter(None, cycles), key=lambda cycle: position[cycle[0]])


def _knots(edges: Edges) -> Iterator[set[str]]:
    """Yields the strongly connected components, by Tarjan's algorithm."""
    number: dict[str, int] = {}
    lowest: dict[str, int] = {}  # Holds the nodes that are in no component yet, as a stack.
    for root in edges:
        trail = [] if root in number else [(root, iter(edges[root]))]
        while trail:
            name, dependencies = trail[-1]
            if name not in number:
                number[name] = lowest[name] = len(number)
            for dependency in dependencies:
                if dependency in lowest:
                    lowest[name] = min(lowest[name], number[dependency])
                elif dependency in edges and dependency not in number:
                    trail.append((dependency, iter(edges[dependency])))
                    break
            else:
                trail.pop()
                if lowest[name] < number[name]:
                    lowest[trail[-1][0]] = min(lowest[trail[-1][0]], lowest[name])
                    continue
                knot: set[str] = set()
                while name not in knot:
                    knot.add(lowest.popitem()[0])
                yield knot


def _shortest_cycle(edges: Edges, start: str, knot: set[str]) -> list[str]:
    reached_from: dict[str, str] = {}
    frontier = deque([start])
    while frontier and start not in reached_from:
        name = frontier.popleft()
        for dependency in edges[name]:
            if dependency in knot and dependency not in reached_from:
                reached_from[dependency] = name
                frontier.append(dependency)
    if start not in reached_from:
        return []
    cycle = [start, reached_from[start]]
    while cycle[-1] != start:
        cycle.append(reached_from[cycle[-1]])
    return cycle[::-1]
