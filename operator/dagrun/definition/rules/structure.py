"""Checks the node names, dependencies and `parallelWith` groups of a draft, in linear time."""

import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

from dagrun.api.base import JsonObject
from dagrun.api.node_paths import parse_item, possible_containers
from dagrun.api.spec import MAX_NAME_LENGTH, MAX_NODES
from dagrun.definition.graph import find_cycles, waves
from dagrun.definition.problems import InvalidDefinitionError, Path, quote
from dagrun.definition.rules.draft import Draft, Part, read_run, too_many_nodes

# Control characters, line breaks, and the marks that reverse the text after them.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
_MOST_NAMES_SHOWN = 20
_MOST_FINALIZERS = 100


class Structure(NamedTuple):
    declared: list[Part]
    nodes: dict[str, Part]
    """The first node of each name."""
    edges: dict[str, tuple[str, ...]]
    """Each node's dependencies: only other nodes that exist, and without repeats."""
    is_acyclic: bool
    finalizers: frozenset[str]
    """The nodes of `finally`. Each also follows all the other nodes, which `edges` does not show."""

    def whole_edges(self) -> dict[str, tuple[str, ...]]:
        """Returns the edges, with one from each node of `finally` to each of the last other nodes."""
        if not self.finalizers:
            return self.edges
        others = {name: each for name, each in self.edges.items() if name not in self.finalizers}
        followed = {name for each in others.values() for name in each}
        last = tuple(name for name in others if name not in followed)
        final = {name: each for name, each in self.edges.items() if name in self.finalizers}
        return others | {name: tuple(one for one in each if one in final) or last for name, each in final.items()}

    def waves(self) -> dict[str, int]:
        return waves(self.whole_edges())


def edges_of(spec: JsonObject, template: JsonObject | None = None) -> dict[str, tuple[str, ...]]:
    """Returns each node's dependencies. Raises InvalidDefinitionError unless the names and dependencies are valid."""
    draft = read_run(spec, template, {})
    edges = read_structure(draft, draft.owner).whole_edges()
    if problems := draft.problems(only=_concerns_edges):
        raise InvalidDefinitionError(problems)
    if not edges:
        raise InvalidDefinitionError(draft.problems())
    return edges


def _concerns_edges(path: Path) -> bool:
    return path[1:2] in (("nodes",), ("finally",)) and path[3:4] in ((), ("name",), ("dependsOn",))


def read_structure(draft: Draft, owner_of: Callable[[str], Part], *, is_root: bool = True) -> Structure:
    """Returns a graph's nodes and edges, and reports bad names, unknown dependencies and cycles.

    `owner_of` gives the spec or the node body that has the graph's field of some name.
    """
    owner = owner_of("nodes")
    declared, final = draft.parts("nodes", owner), draft.parts("finally", owner_of("finally"))
    may_be_supplied = is_root and draft.is_partial and "nodes" not in owner.fields
    if not declared and not may_be_supplied and not owner.is_malformed("nodes"):
        draft.report((*owner.path, "nodes"), f"a {'run' if is_root else 'sub-graph'} needs at least one node")
    if len(final) > _MOST_FINALIZERS:
        draft.give_up((*owner_of("finally").path, "finally"), f"has more than {_MOST_FINALIZERS} nodes")
    declared += final
    if len(declared) > MAX_NODES:
        draft.give_up((*owner.path, "nodes"), too_many_nodes(len(declared)))
    nodes = _by_name(draft, declared)
    finalizers = frozenset(name for name, node in nodes.items() if node.path[-2] == "finally")
    edges = {}
    for node in declared:
        name = node.fields.get("name")
        dependencies = dict(_references(draft, node, "dependsOn", nodes))
        if name in dependencies:
            draft.report((*node.path, "dependsOn", dependencies.pop(name)), f"{quote(name)} depends on itself")
        for later in sorted(finalizers.intersection(dependencies)) if finalizers and name not in finalizers else ():
            message = f"{quote(later)} is in finally, so it comes last"
            draft.report((*node.path, "dependsOn", dependencies.pop(later)), message)
        if name is not None and nodes[name] is node:
            edges[name] = tuple(dependencies)
    cycles = find_cycles(edges)
    for cycle in cycles:
        first = nodes[cycle[0]]
        edge = (*first.path, "dependsOn", first.written["dependsOn"].index(cycle[1]))
        draft.report(edge, f"dependency cycle: {joined(cycle, ' -> ')}")
    return Structure(declared, nodes, edges, not cycles, finalizers)


def _by_name(draft: Draft, declared: list[Part]) -> dict[str, Part]:
    nodes: dict[str, Part] = {}
    for node in declared:
        name = node.fields.get("name")
        if name is None:
            continue
        first = nodes.setdefault(name, node)
        if first is not node:
            draft.report(
                (*node.path, "name"), f"duplicate name {quote(name)}; {first.path[-2]}[{first.path[-1]}] has it too"
            )
        elif not 1 <= len(name) <= MAX_NAME_LENGTH:
            draft.report((*node.path, "name"), f"must have 1 to {MAX_NAME_LENGTH} characters, not {len(name):,}")
        elif _UNPRINTABLE.search(name):
            draft.report((*node.path, "name"), f"{quote(name)} holds a character that cannot be printed")
    return nodes


def _references(draft: Draft, node: Part, field: str, nodes: Collection[str]) -> Iterator[tuple[str, int]]:
    """Yields each node that a list field names, with its index, and reports the names that are unknown."""
    names = node.written.get(field)
    for index, name in enumerate(names if isinstance(names, list) else ()):
        if not isinstance(name, str):
            continue
        if name in nodes:
            yield name, index
        else:
            draft.report((*node.path, field, index), unknown_node(draft, name, nodes, node))


def unknown_node(draft: Draft, name: str, known: Collection[str], reader: Part | None) -> str:
    """Returns the message for a name that the reader's graph does not have, with the likeliest cause."""
    around = next((each for each in possible_containers(name[:MAX_NAME_LENGTH]) if each in known), None)
    if around and "/" in name:
        return f"unknown node {quote(name)}; name {quote(around)}, whose returns can hand out a result"
    hint = draft.hints.nearest(name, known, but=reader.fields.get("name") if reader else None)
    if not hint and reader and {"nodes", "finally", "templates"} & set(reader.path[:-2]):
        hint = "; the nodes of a sub-graph know only each other, and get other values through its with"
    return f"unknown node {quote(name)}{hint}"


def joined(names: Sequence[str], separator: str) -> str:
    if len(names) > _MOST_NAMES_SHOWN:
        names = [*names[:8], f"({len(names) - 10:,} more)", *names[-2:]]
    return separator.join(names)


def check_paths(draft: Draft, structure: Structure, fan_outs: Collection[str], sub_graphs: Collection[str]) -> None:
    """Reports each node whose name, such as `load[0]` or `part/load`, could be the path of another."""
    for name, node in structure.nodes.items() if fan_outs or sub_graphs else ():
        for start in possible_containers(name[:MAX_NAME_LENGTH]) if sub_graphs and "/" in name else ():
            item = parse_item(start)
            owner = item.fan_out if item and item.fan_out in fan_outs else start
            if owner in sub_graphs and name[len(start)] == "/":
                draft.report((*node.path, "name"), f"{quote(name)} is also the path of a node of {quote(owner)}")
        item = parse_item(name)
        if item and item.fan_out in fan_outs:
            draft.report((*node.path, "name"), f"{quote(name)} is also the name of an item of {quote(item.fan_out)}")


def read_groups(
    draft: Draft, structure: Structure, loners: Mapping[str, str], cap: int | None
) -> list[tuple[str, ...]]:
    """Checks the `parallelWith` groups, and returns the members of each in declaration order.

    `loners` says of some nodes why they can be in none.
    """
    partners: dict[str, list[str]] = {}
    links: dict[str, Path] = {}
    for node in structure.declared:
        name = node.fields.get("name")
        for partner, index in _references(draft, node, "parallelWith", structure.nodes):
            if name is not None and partner != name:
                for one, other in ((name, partner), (partner, name)):
                    partners.setdefault(one, []).append(other)
                    links.setdefault(one, (*node.path, "parallelWith", index))
    leaders = _leaders(structure.nodes, partners)
    groups: dict[str, list[str]] = {}
    for name in structure.nodes:
        if name in leaders:
            groups.setdefault(leaders[name], []).append(name)
            if name in loners:
                draft.report(links[name], f"{quote(name)} {loners[name]}, so it cannot be in a parallelWith group")
    for leader, members in groups.items():
        if cap is not None and len(members) > cap:
            message = f"the group of {joined(members, ', ')} needs {len(members)} slots, and maxParallel is {cap}"
            draft.report(links[leader], message)
    if groups and structure.is_acyclic:
        _check_group_cycles(draft, structure, leaders, groups, links)
    return [tuple(members) for members in groups.values()]


def _leaders(names: Collection[str], partners: dict[str, list[str]]) -> dict[str, str]:
    """Maps each member of a group to the group's first member."""
    leaders: dict[str, str] = {}
    for leader in names:
        reached = [leader] if leader in partners else []
        while reached:
            member = reached.pop()
            if member not in leaders:
                leaders[member] = leader
                reached += partners[member]
    return leaders


def _check_group_cycles(
    draft: Draft, structure: Structure, leaders: dict[str, str], groups: dict[str, list[str]], links: dict[str, Path]
) -> None:
    merged: dict[str, list[str]] = {leader: [] for leader in groups}  # First, so that each cycle starts at a group.
    for name, dependencies in structure.whole_edges().items():
        merged.setdefault(leaders.get(name, name), []).extend(leaders.get(each, each) for each in dependencies)
    for cycle in find_cycles(merged):
        steps = [f"({joined(groups[name], ', ')})" if name in groups else name for name in cycle]
        draft.report(
            links[cycle[0]], f"the group cannot start together, as it waits for itself: {joined(steps, ' -> ')}"
        )
