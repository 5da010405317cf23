"""Draws a definition's graph as text, JSON, Mermaid or DOT. Names are escaped, so none is ever read as markup."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, pairwise

from dagrun.api.base import JsonObject
from dagrun.api.messages import counted
from dagrun.definition import graph
from dagrun.definition.problems import printable

_BLOCKERS_SHOWN = 5
# Even inside quotes Mermaid reads Markdown, HTML and `direction TB`. Between two letters, - _ and . mean nothing to it.
_MERMAID_MARKUP = re.compile(r"[^\w. -]|(?<![^\W_])[-_.]|[-_.](?![^\W_])|(?<!\S) |(?<=direction) ")


@dataclass(frozen=True)
class Graph:
    """Holds the declared nodes of a run or a template, which have no cycle and no unknown dependency."""

    name: str
    edges: graph.Edges
    sub_graphs: "tuple[Graph, ...]" = ()
    """At any depth, each named by its path."""

    @cached_property
    def order(self) -> list[str]:
        return graph.topological_order(self.edges)

    @cached_property
    def critical_path(self) -> list[str]:
        return graph.critical_path(self.edges)

    @cached_property
    def waves(self) -> list[list[str]]:
        members: dict[int, list[str]] = {}
        for name, wave in graph.waves(self.edges).items():
            members.setdefault(wave, []).append(name)
        return [members[wave] for wave in sorted(members)]

    @cached_property
    def blockers(self) -> list[tuple[str, int]]:
        """Each node that others wait for, with how many; the most first."""
        counts = graph.descendant_counts(self.edges)
        return sorted(((name, counts[name]) for name in self.edges if counts[name]), key=lambda each: -each[1])

    def arrows(self, prefix: str) -> Iterator[tuple[str, str, bool]]:
        """Yields each edge as the dependency's id, the dependent's id, and whether it is on the critical path."""
        ids = self.ids(prefix)
        critical = set(pairwise(self.critical_path))
        for name, dependencies in self.edges.items():
            for dependency in dependencies:
                yield ids[dependency], ids[name], (dependency, name) in critical

    def ids(self, prefix: str) -> dict[str, str]:
        return {name: f"{prefix}n{index}" for index, name in enumerate(self.edges)}


def _with_sub_graphs(graphs: Sequence[Graph]) -> list[Graph]:
    named = ((each, *(Graph(f"{each.name}/{inner.name}", inner.edges) for inner in each.sub_graphs)) for each in graphs)
    return list(chain.from_iterable(named))


def as_text(graphs: Sequence[Graph]) -> str:
    return "\n\n".join("\n".join(map(printable, _text_lines(each))) for each in _with_sub_graphs(graphs))


def _text_lines(each: Graph) -> Iterator[str]:
    yield f"{each.name}: {counted(len(each.edges), 'node')} in {counted(len(each.waves), 'wave')}"
    yield from ("", "Order, dependencies first")
    for name in each.order:
        yield f"  {name}" + (f"  <- {', '.join(each.edges[name])}" if each.edges[name] else "")
    yield from ("", "Waves")
    width = len(str(len(each.waves) - 1))
    yield from (f"  {index:>{width}}  {', '.join(names)}" for index, names in enumerate(each.waves))
    yield from ("", f"Critical path, {counted(len(each.critical_path), 'node')}")
    yield f"  {' -> '.join(each.critical_path)}"
    if each.blockers:
        yield from ("", "Blocks the most nodes")
        width = len(str(each.blockers[0][1]))
        yield from (f"  {count:>{width}}  {name}" for name, count in each.blockers[:_BLOCKERS_SHOWN])


def as_json(graphs: Sequence[Graph]) -> str:
    summaries = [_summary(each) for each in graphs]
    return json.dumps(summaries if len(summaries) > 1 else summaries[0], indent=2)


def _summary(each: Graph) -> JsonObject:
    return {
        "name": each.name,
        "order": each.order,
        "dependsOn": {name: list(dependencies) for name, dependencies in each.edges.items()},
        "waves": each.waves,
        "criticalPath": each.critical_path,
        "blockers": [{"name": name, "blocks": count} for name, count in each.blockers],
    } | ({"subGraphs": list(map(_summary, each.sub_graphs))} if each.sub_graphs else {})


def as_mermaid(graphs: Sequence[Graph]) -> str:
    lines, graphs = ["flowchart LR"], _with_sub_graphs(graphs)
    for index, each in enumerate(graphs):
        prefix = f"g{index}" if len(graphs) > 1 else ""
        body = [f"{id_}[{_mermaid_label(name)}]" for name, id_ in each.ids(prefix).items()]
        body += [f"{start} {'==>' if critical else '-->'} {end}" for start, end, critical in each.arrows(prefix)]
        if prefix:
            body = [f"subgraph {prefix}[{_mermaid_label(each.name)}]", *_indented(body), "end"]
        lines += _indented(body)
    return "\n".join(lines)


def _mermaid_label(name: str) -> str:
    return '"' + _MERMAID_MARKUP.sub(lambda match: f"#{ord(match[0])};", printable(name) or " ") + '"'


def as_dot(graphs: Sequence[Graph]) -> str:
    lines, graphs = ["rankdir=LR", "node [shape=box, style=rounded]"], _with_sub_graphs(graphs)
    for index, each in enumerate(graphs):
        prefix = f"g{index}" if len(graphs) > 1 else ""
        body = [f"label={_dot_label(each.name)}"]
        body += [f"{id_} [label={_dot_label(name)}]" for name, id_ in each.ids(prefix).items()]
        body += [f"{start} -> {end}{' [penwidth=2.5]' * critical}" for start, end, critical in each.arrows(prefix)]
        lines += [f"subgraph cluster_{prefix} {{", *_indented(body), "}"] if prefix else body
    return "\n".join(["digraph {", *_indented(lines), "}"])


def _dot_label(name: str) -> str:
    # Graphviz expands escapes such as \N, and HTML entities, in a quoted label.
    return '"' + printable(name).replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;") + '"'


def _indented(lines: list[str]) -> list[str]:
    return [f"  {line}" for line in lines]
