"""Checks the rules that hold between the fields and the nodes of a draft, without building a Definition."""

from dagrun.api.base import parse_duration, parse_quantity
from dagrun.api.spec import Action
from dagrun.definition import graph
from dagrun.definition.problems import Path, quote
from dagrun.definition.rules.bodies import Bodies, Body, node_label
from dagrun.definition.rules.draft import Draft
from dagrun.definition.rules.layers import text_fault
from dagrun.definition.rules.structure import Structure, check_item_names, read_groups, read_structure


def examine(draft: Draft) -> tuple[Structure, dict[str, Body], list[tuple[str, ...]]]:
    """Checks a draft, and returns its structure, each node's merged body, and the `parallelWith` groups.

    Reports to the draft whatever is wrong beyond the types of its fields.
    """
    _check_run(draft)
    _check_requests(draft)
    structure = read_structure(draft)
    library = Bodies(draft)
    bodies: dict[str, Body] = {}
    for node in structure.declared:
        body = library.of(node)
        if body.lacks_image and node.written:
            draft.report(node.path, f"{node_label(node)} has no image; set one on it, in its template or in defaults")
        if "name" in node.fields:
            bodies.setdefault(node.fields["name"], body)
    fan_outs = {name for name, body in bodies.items() if body.is_fan_out}
    check_item_names(draft, structure, fan_outs)
    _check_results(draft, structure, bodies)
    _check_ancestors(draft, structure, bodies)
    return structure, bodies, read_groups(draft, structure, fan_outs)


def _check_run(draft: Draft) -> None:
    if (timeout := draft.get("timeout")) is not None and not parse_duration(timeout):
        draft.report((*draft.owner("timeout").path, "timeout"), "must be longer than 0")
    if draft.get("workspace") is None:
        return
    workspace = draft.part(draft.get("workspace"), (*draft.owner("workspace").path, "workspace"))
    if "claimName" in workspace.fields:
        for name in workspace.fields.keys() - {"claimName"}:
            draft.report((*workspace.path, name), "cannot be set together with claimName")
    elif "size" not in workspace.fields:
        draft.report(workspace.path, "needs claimName, for a claim that exists, or size, for one that the run makes")
    elif not parse_quantity(workspace.fields["size"]):
        draft.report((*workspace.path, "size"), "must be more than 0")


def _check_requests(draft: Draft) -> None:
    ids = set()
    for request in draft.parts("requests"):
        fields = request.fields
        if "id" in fields and fields["id"] in ids:
            draft.report((*request.path, "id"), f"duplicate id {quote(fields['id'])}")
        ids.add(fields.get("id"))
        if fields.get("action") != Action.SEND or request.is_malformed("nodes", "message"):
            continue
        if len(fields.get("nodes", ())) != 1:
            draft.report((*request.path, "nodes"), "a Send needs exactly one node")
        if fault := text_fault(fields["message"]) if "message" in fields else "a Send needs a message":
            draft.report((*request.path, "message"), fault)


def _check_results(draft: Draft, structure: Structure, bodies: dict[str, Body]) -> None:
    """Reports each use of `result` in a node that does not have exactly one dependency.

    An expression that many nodes share is reported once, for the first node that it does not suit.
    """
    reported: set[Path] = set()
    for name, body in bodies.items():
        node = structure.nodes[name]
        paths = {body.path_of(use, node) for use in body.graph_uses if "result" in use.expression.variables} - reported
        if not paths or node.is_malformed("dependsOn") or (count := len(set(node.fields.get("dependsOn", ())))) == 1:
            continue
        reported |= paths
        advice = '; use nodes["NAME"].result' if count else ""
        for path in paths:
            draft.report(path, f"result needs exactly one dependency, and {node_label(node)} has {count}{advice}")


def _check_ancestors(draft: Draft, structure: Structure, bodies: dict[str, Body]) -> None:
    uses = [(name, use) for name, body in bodies.items() for use in body.graph_uses if use.expression.named_nodes]
    ancestry = graph.Ancestry(structure.edges if uses else {})
    unreported: dict[Path, int] = {}
    for name, use in uses:
        node = structure.nodes[name]
        path = bodies[name].path_of(use, node)
        if path not in unreported:
            unreported[path] = ancestry.bits(use.expression.named_nodes)
            for read in sorted(read for read in use.expression.named_nodes if read not in bodies):
                draft.report(path, f"unknown node {quote(read)}{draft.hints.nearest(read, bodies, but=name)}")
        strangers = unreported[path] & ~ancestry.of(name) if name in ancestry else 0
        unreported[path] ^= strangers
        for read in ancestry.names(strangers):
            advice = "" if read == name else "; add it to dependsOn"
            draft.report(path, f"{quote(read)} is no ancestor of {node_label(node)}{advice}")
