"""Finds the nodes that follow from others: in their graph and its `finally`, and after each sub-graph around them."""

from collections.abc import Iterable

from dagrun.engine.nodes.node_state import GraphState, NodeState
from dagrun.engine.work_budget import GLANCE, Sliced


def descendants(nodes: Iterable[NodeState], services: Iterable[NodeState] = ()) -> Sliced[dict[NodeState, None]]:
    """Returns the declared nodes that depend on any of these, directly or not. Their own containers are not among them.

    `services` run again without their dependents, and so lead only to what follows their whole graph.
    """
    found: dict[NodeState, None] = {}
    stack = [(node, True) for node in dict.fromkeys(node.parent or node for node in nodes)]
    stack += ((service, False) for service in services)
    left: set[GraphState] = set()
    finalized: set[GraphState] = set()
    while stack:
        node, with_dependents = stack.pop()
        graph, following = node.graph, list(node.dependents if with_dependents else ())
        if not (node.definition.is_finally or graph in finalized):
            finalized.add(graph)
            following += graph.finalizers
        if graph.owner and graph not in left:
            left.add(graph)
            stack.append((graph.owner.parent or graph.owner, True))
        fresh = [each for each in following if each not in found]
        found |= dict.fromkeys(fresh)
        stack += ((each, True) for each in fresh)
        yield GLANCE * (2 + len(following))
    return found


def users_of(service: NodeState) -> list[NodeState]:
    """Returns the nodes that keep a service running: its descendants on its own side of `finally`."""
    return [node for node in service.graph.nodes.values() if service.definition.name in node.definition.services]
