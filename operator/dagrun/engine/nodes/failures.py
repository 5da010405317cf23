"""Says which failures count for a run or a sub-graph, and in which order. Timing never changes that order."""

from collections.abc import Iterable, Iterator

from dagrun.api.phases import NodePhase
from dagrun.engine.nodes.node_state import NodeState


def by_wave(node: NodeState) -> tuple[int, int]:
    """Returns the key that sorts the nodes of one graph, or the items of one fan-out."""
    return node.definition.wave, node.order[-1]


def fails_run(node: NodeState) -> bool:
    """Returns whether the node has failed, and nothing around it allows that or will try again."""
    return node.fails_graph and not any(map(_contains_failures, node.containers()))


def counted_failures(failed: Iterable[NodeState], within: NodeState | None = None) -> Iterator[NodeState]:
    """Yields the innermost of these failed nodes that count for a sub-graph or the run, the primary one first."""
    parts: dict[NodeState | None, list[NodeState]] = {}
    seen: set[NodeState] = set()
    for each in failed:
        node: NodeState | None = each
        while node and node is not within and node not in seen:
            seen.add(node)
            parts.setdefault(node.container, []).append(node)
            node = node.container

    def descend(container: NodeState | None) -> Iterator[NodeState]:
        for part in sorted(parts.get(container, ()), key=by_wave):
            if not _contains_failures(part):
                inside = descend(part) if part in parts else iter(())
                if first := next(inside, part if part.phase is NodePhase.FAILED else None):
                    yield first
                    yield from inside

    return descend(within)


def _contains_failures(node: NodeState) -> bool:
    """Returns whether a failure of the node, or within it, goes no further."""
    if node.may_fail or node.phase not in (NodePhase.RUNNING, NodePhase.FAILED):
        return True
    if node.phase is NodePhase.FAILED:
        return False
    if node.fans_out:
        return 0 < node.settings.allowed_failures >= node.failed_items
    return (node.row.failures or 0) < node.settings.retries.limit
