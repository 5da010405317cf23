"""Says what an edit changes in a run's definition, in the names of the fields that its author wrote."""

from collections.abc import Iterator
from operator import attrgetter

from dagrun.api.base import Json, JsonObject
from dagrun.definition.fingerprint import canonical, untuned_pod
from dagrun.definition.model import Definition, NodeDefinition
from dagrun.definition.problems import Path, format_path, listed, quote, shorten
from dagrun.definition.rules.pods import by_name

_WAYS_OUT = "undo the change, give the run a new name, or set onChange to Amend or Restart"
_CONTAINER_FIELDS = ("image", "command", "args", "env", "envFrom")
_MOST_SHOWN = 6
# Naming the fields of more nodes than this would only slow the answer down.
_MOST_COMPARED = 200


def conflict_message(accepted: Definition, proposal: Definition) -> str:
    """Returns why an edit of a started run is refused: the fields that it changes, and the ways out.

    It names no value, since `env` and `params` may hold what should not reach an Event.
    """
    changes = [*_run_changes(accepted, proposal), *_node_changes(accepted, proposal)]
    named = f" ({shorten('; '.join(changes), 700)})" if changes else ""
    return f"the definition changed after the run started{named}; {_WAYS_OUT}"


def _run_changes(accepted: Definition, proposal: Definition) -> Iterator[str]:
    def fields(definition: Definition) -> JsonObject:
        workspace = definition.workspace and definition.workspace.dump()
        return {"params": definition.params, "workspace": workspace, "failurePolicy": definition.failure_policy}

    if paths := [format_path(path) for path in _differences(fields(accepted), fields(proposal), ())]:
        yield listed(paths, _MOST_SHOWN)


def _node_changes(accepted: Definition, proposal: Definition) -> Iterator[str]:
    for verb, one, other in (("added", proposal, accepted), ("removed", accepted, proposal)):
        if names := [name for name in one.nodes if name not in other.nodes]:
            yield f"{_nodes(names)} {verb}"
    pairs = [(node, proposal.nodes[name]) for name, node in accepted.nodes.items() if name in proposal.nodes]
    changed = [(old, new) for old, new in pairs if old.digest != new.digest and _differ(old, new)]
    by_fields: dict[str, list[str]] = {}
    for old, new in changed[:_MOST_COMPARED]:
        if paths := [format_path(path) for path in _differences(_fields(old), _fields(new), ())]:
            by_fields.setdefault(listed(paths, _MOST_SHOWN), []).append(old.name)
    groups = list(by_fields.items())
    yield from (f"{fields} of {_nodes(names)}" for fields, names in groups[:_MOST_SHOWN])
    if left := len(changed[_MOST_COMPARED:]) + sum(len(names) for _, names in groups[_MOST_SHOWN:]):
        yield f"{left:,} other node{'s' * (left > 1)}"


def _differ(old: NodeDefinition, new: NodeDefinition) -> bool:
    """Returns whether the node itself may have changed. Its digest also changes with the workspace and with params."""
    own = attrgetter("work", "inputs", "condition", "for_each", "trigger", "allow_failure", "depends_on")
    return bool(own(old) != own(new)) or old.group[:_MOST_COMPARED] != new.group[:_MOST_COMPARED]


def _nodes(names: list[str]) -> str:
    return f"node{'s' * (len(names) > 1)} {listed([quote(shorten(name, 60)) for name in names], 3)}"


def _fields(node: NodeDefinition) -> JsonObject:
    """Returns the fields of a node that count as its definition, merged with its template and the defaults."""
    pod = untuned_pod(node.work.pod)
    main = pod["spec"]["containers"][0]
    own = {name: main.pop(name, None) for name in _CONTAINER_FIELDS}
    return own | {
        "script": node.work.script,
        "interpreter": node.work.interpreter,
        "serviceAccountName": pod["spec"].pop("serviceAccountName", None),
        "podTemplate": pod,
        "inputs": {name: expression.text for name, expression in node.inputs.items()},
        "condition": node.condition and node.condition.text,
        "forEach": node.for_each and node.for_each.text,
        "trigger": node.trigger,
        "allowFailure": node.allow_failure,
        "dependsOn": sorted(node.depends_on),
        "parallelWith": sorted(node.group[:_MOST_COMPARED]),
    }


def _differences(old: Json, new: Json, path: Path) -> Iterator[Path]:
    """Yields the innermost places at which two values differ, with the entries of a list such as `env` by name."""
    if path and canonical(old) == canonical(new):
        return
    before, after = by_name(old), by_name(new)
    inner: list[Path] = []
    if isinstance(before, dict) and isinstance(after, dict):
        inner = [each for key in before | after for each in _differences(before.get(key), after.get(key), (*path, key))]
    yield from inner or ([path] if path else [])
