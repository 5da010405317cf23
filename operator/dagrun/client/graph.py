"""Extracts as much of a run's definition as it takes to draw its graph, and to say what a node waits for."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from dagrun.api.base import JsonObject
from dagrun.api.node import Trigger
from dagrun.definition.model import Source
from dagrun.definition.problems import InvalidDefinitionError
from dagrun.definition.rules.structure import edges_of


@dataclass(frozen=True, slots=True)
class Vertex:
    depends_on: tuple[str, ...] = ()
    group: tuple[str, ...] = ()
    """Its whole `parallelWith` group, itself included."""
    trigger: Trigger = Trigger.ALL_SUCCEEDED
    allow_failure: bool = False
    max_parallel: int | None = None


@dataclass(frozen=True, slots=True)
class Graph:
    nodes: Mapping[str, Vertex] = field(default_factory=dict)
    """The declared nodes. An item of a fan-out has none of its own."""
    max_parallel: int | None = None


def accepted_graph(source: Source) -> Graph:
    # Here, since commands that show no graph need not wait for the expression runtime to load.
    from dagrun.definition.resolve import resolve

    definition = resolve(source.spec, source.template)
    nodes = {
        name: Vertex(node.depends_on, node.group, node.trigger, node.allow_failure, node.max_parallel)
        for name, node in definition.nodes.items()
    }
    return Graph(nodes, definition.max_parallel)


def declared_graph(spec: JsonObject) -> Graph:
    """Returns a graph with only the spec's edges, for a run whose accepted definition cannot be read.

    It is empty if not even the edges are valid.
    """
    try:
        edges = edges_of({"nodes": spec.get("nodes")})
    except InvalidDefinitionError:
        return Graph()
    return Graph({name: Vertex(dependencies) for name, dependencies in edges.items()})
