"""The graphs that the benchmark runs."""

import json
from dataclasses import dataclass
from pathlib import Path

from dagrun.definition.graph import critical_path, find_cycles

IMAGE = "busybox:1.36"


@dataclass(frozen=True)
class Graph:
    name: str
    edges: dict[str, list[str]]
    """Each node's dependencies."""
    seconds: dict[str, float]
    for_each: bool = False
    """dagrun gets it as one `forEach` node."""
    steps: int = 0
    """With `for_each`: each item is a sub-graph, a chain of this many nodes."""

    def command(self, node: str) -> list[str]:
        return ["sleep", f"{seconds:.2f}"] if (seconds := self.seconds.get(node)) else ["true"]


def chain(length: int) -> Graph:
    return Graph(f"chain of {length}", {f"n{i}": [f"n{i - 1}"] if i else [] for i in range(length)}, {})


def fan(width: int) -> Graph:
    middle = {f"n{i}": ["first"] for i in range(width)}
    return Graph(f"fan of {width}", {"first": [], **middle, "last": list(middle)}, {})


def layered(nodes: int, width: int = 100) -> Graph:
    """Each node depends on two of the layer before it."""

    def above(index: int) -> list[str]:
        layer, column = divmod(index, width)
        return [f"n{(layer - 1) * width + (column + step) % width}" for step in (0, 1)] if layer else []

    return Graph(f"{nodes:,} declared nodes", {f"n{i}": above(i) for i in range(nodes)}, {})


def for_each(count: int) -> Graph:
    return Graph(f"forEach of {count:,}", {f"item[{i}]": [] for i in range(count)}, {}, for_each=True)


def chains(count: int, steps: int, *, nested: bool) -> Graph:
    """Independent chains, declared one by one or as a fan-out of sub-graphs. Both have the same names and edges."""
    edges = {
        f"item[{i}]/s{step}": [f"item[{i}]/s{step - 1}"] if step else [] for i in range(count) for step in range(steps)
    }
    name = f"{count:,} sub-graphs of {steps} nodes" if nested else f"{len(edges):,} declared nodes"
    return Graph(name, edges, {}, for_each=nested, steps=steps)


def from_file(path: Path, longest: float) -> Graph:
    """`{"nodes": [{"name", "dependsOn", "seconds"}]}`, with sleeps scaled so that the critical path takes `longest`."""
    try:
        nodes = json.loads(path.read_bytes())["nodes"]
        edges = {node["name"]: list(node.get("dependsOn", ())) for node in nodes}
        seconds = {node["name"]: float(node.get("seconds", 0)) for node in nodes}
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise ValueError(f"{path} is not a graph of nodes with name, dependsOn and seconds: {error!r}") from error
    if unknown := {name for names in edges.values() for name in names} - edges.keys():
        raise ValueError(f"{path}: there is no node {min(unknown)!r}")
    if not edges or len(edges) < len(nodes) or find_cycles(edges):
        raise ValueError(f"{path} has no nodes, a repeated name or a cycle")
    scale = longest / (sum(seconds[name] for name in critical_path(edges, seconds)) or 1)
    return Graph(path.stem, edges, {name: round(value * scale, 2) for name, value in seconds.items()})
