"""Warns where a run replaces a part of its DagTemplate whole, and so loses what it does not repeat."""

from collections.abc import Iterator

from dagrun.api.base import Json
from dagrun.api.computed import is_computed
from dagrun.definition.locks import locks_of
from dagrun.definition.problems import Path, format_path, listed, quote
from dagrun.definition.rules.pods import by_name
from dagrun.definition.warnings.findings import Finding
from dagrun.definition.warnings.layout import Layout

# Setting one of each pair is a choice against the other.
_ALTERNATIVES = {
    "script": "command",
    "interpreter": "command",
    "command": "script",
    "value": "valueFrom",
    "valueFrom": "value",
    "claimName": "size",
    **dict.fromkeys(("size", "storageClassName", "accessModes"), "claimName"),
}


def override_findings(layout: Layout) -> Iterator[Finding]:
    """Yields a finding for each field of the run that drops something which the DagTemplate sets."""
    if not layout.template:
        return
    spec, template = layout.spec, layout.template
    replaced: list[tuple[Path, Json, Json]] = [
        ((name,), template.get(name), spec.get(name)) for name in ("defaults", "workspace", "jobMetadata")
    ]
    for name in ("templates", "params"):
        theirs = template.get(name) or {}
        replaced += [((name, key), theirs.get(key), ours) for key, ours in (spec.get(name) or {}).items()]
    owner = f"DagTemplate {quote(spec['from'])}"
    for path, theirs, ours in replaced:
        if lost := [format_path(each) for each in _lost(theirs, ours, ())]:
            message = f"replaces that of {owner} whole, which drops {listed(lost)}; repeat here what is still needed"
            yield Finding(f"override {path}", layout.path + path, message)
    if spec.get("lock") and not is_computed(spec["lock"]):
        kept_locks = {each.name for each in locks_of(spec["lock"])}
        if lost := [quote(each.name) for each in locks_of(template.get("lock")) if each.name not in kept_locks]:
            message = f"replaces that of {owner}, so the run does not take {listed(lost)}; list every lock here"
            yield Finding("override lock", (*layout.path, "lock"), message)
    if spec.get("nodes") and template.get("nodes"):
        kept = {node["name"] for node in spec["nodes"]}
        if lost := [quote(node["name"]) for node in template["nodes"] if node["name"] not in kept]:
            message = f"replaces the nodes of {owner} and does not add to them, so {listed(lost)} will not run"
            yield Finding("override nodes", (*layout.path, "nodes"), message)


def _lost(theirs: Json, ours: Json, path: Path) -> Iterator[Path]:
    """Yields what only the template sets. A map or a list that the run leaves empty is dropped on purpose."""
    if not isinstance(theirs, dict) or not isinstance(ours, dict) or not ours:
        return
    for key, value in theirs.items():
        if ours.get(key) is not None:
            yield from _lost(by_name(value), by_name(ours[key]), (*path, key))
        elif _ALTERNATIVES.get(key) not in ours:
            yield from _parts(value, (*path, key))


def _parts(value: Json, path: Path) -> Iterator[Path]:
    """Names a lost field as finely as a reader would: `env.TOKEN`, `resources.limits.memory`, `retries`."""
    entries = by_name(value)
    if isinstance(entries, dict) and len(path) < 3 and path[-2:-1] != ("env",):
        for key, each in entries.items():
            yield from _parts(each, (*path, key))
    elif value not in (None, [], {}):
        yield path
