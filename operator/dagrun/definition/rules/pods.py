"""Checks the parts of a pod template that dagrun relies on, and implements Kubernetes' strategic merge.

The API server judges everything else in a template when the Job is created.
"""

from collections.abc import Iterator

from dagrun.api.base import Json, JsonObject, parse_quantity
from dagrun.api.names import MAIN_CONTAINER
from dagrun.definition.problems import Hints, Path, Problem
from dagrun.definition.rules.fields import describe, wrong_type

_PATCH = "$patch"
CONTAINER_LISTS = ("containers", "initContainers")
_MERGE_KEYS = {
    **dict.fromkeys((*CONTAINER_LISTS, "ephemeralContainers", "env", "volumes"), "name"),
    **dict.fromkeys(("imagePullSecrets", "resourceClaims", "schedulingGates"), "name"),
    "hostAliases": "ip",
    "ownerReferences": "uid",
    "ports": "containerPort",
    "topologySpreadConstraints": "topologyKey",
    "volumeDevices": "devicePath",
    "volumeMounts": "mountPath",
}

# A shape is a type, a quantity, a list of one shape, or a map of shapes in which "*" stands for any key.
_QUANTITY = object()
_RESOURCES = {"requests": {"*": _QUANTITY}, "limits": {"*": _QUANTITY}, "claims": [{}]}
_CONTAINER = {
    "image": str,
    "command": [str],
    "args": [str],
    "env": [{"value": str, "valueFrom": {}}],
    "envFrom": [{}],
    "resources": _RESOURCES,
    "restartPolicy": str,
    "securityContext": {},
    "terminationMessagePath": str,
    "ports": [{}],
    "volumeMounts": [{"name": str}],
    "volumeDevices": [{}],
}
_TERMS: JsonObject = {
    "requiredDuringSchedulingIgnoredDuringExecution": [{}],
    "preferredDuringSchedulingIgnoredDuringExecution": [{}],
}
_TEMPLATE = {
    "metadata": {"labels": {"*": str}, "annotations": {"*": str}, "finalizers": [str], "ownerReferences": [{}]},
    "spec": {
        **{name: [_CONTAINER] for name in (*CONTAINER_LISTS, "ephemeralContainers")},
        **{name: [{}] for name in ("volumes", "imagePullSecrets", "resourceClaims", "schedulingGates")},
        **{name: [{}] for name in ("hostAliases", "topologySpreadConstraints", "tolerations")},
        "affinity": {"nodeAffinity": {}, "podAffinity": _TERMS, "podAntiAffinity": _TERMS},
        "nodeSelector": {"*": str},
        "overhead": {"*": _QUANTITY},
        "resources": _RESOURCES,
        "restartPolicy": str,
        "securityContext": {},
        "serviceAccountName": str,
        "terminationGracePeriodSeconds": int,
    },
}
_EXPECTED = {str: "text", int: "a whole number", list: "a list", dict: "a map"}


def pod_problems(template: JsonObject, path: Path, hints: Hints) -> list[Problem]:
    problems = [
        Problem((*path, key), "unknown field" + (hints.nearest(key, _TEMPLATE) or "; a pod's fields go under spec"))
        for key in template
        if key not in (*_TEMPLATE, _PATCH)
    ]
    problems += _shape_problems(template, _TEMPLATE, path)
    spec = template.get("spec")
    policy = spec.get("restartPolicy") if isinstance(spec, dict) else None
    if isinstance(policy, str) and policy != "Never":
        problems.append(Problem((*path, "spec", "restartPolicy"), "must be Never; use retries to run a node again"))
    return problems


def _shape_problems(value: Json, shape: object, path: Path) -> Iterator[Problem]:
    if shape is _QUANTITY:
        try:
            parse_quantity(value if type(value) in (str, int, float) else describe(value))
        except ValueError as error:
            yield Problem(path, str(error))
        return
    expected = shape if isinstance(shape, type) else type(shape)
    is_expected = type(value) is expected
    if not is_expected:
        yield Problem(path, wrong_type(_EXPECTED[expected], value))
    elif isinstance(shape, dict):
        if value.get(_PATCH) not in (None, "merge", "replace", "delete"):
            yield Problem((*path, _PATCH), wrong_type("merge, replace or delete", value[_PATCH]))
        for key, each in value.items():
            if each is not None and key != _PATCH and (key in shape or "*" in shape):
                yield from _shape_problems(each, shape.get(key, shape.get("*")), (*path, key))
    elif isinstance(shape, list):
        for index, each in enumerate(value):
            yield from _shape_problems(each, shape[0], (*path, index))
        yield from _key_problems(value, path)


def _key_problems(entries: list[Json], path: Path) -> Iterator[Problem]:
    key = _MERGE_KEYS.get(str(path[-1]))
    seen = set()
    for index, entry in enumerate(entries):
        if key is None or not isinstance(entry, dict) or entry == {_PATCH: "replace"}:
            continue
        expected = int if key == "containerPort" else str
        if entry.get(key) in (None, ""):
            yield Problem((*path, index, key), "is required")
        elif type(entry[key]) is not expected:
            yield Problem((*path, index, key), wrong_type(_EXPECTED[expected], entry[key]))
        elif path[-1] in CONTAINER_LISTS and entry[key] in seen:
            yield Problem((*path, index, key), "another container has this name")
        elif path[-1] == "initContainers" and entry[key] == MAIN_CONTAINER:
            yield Problem((*path, index, key), "main is the name of the node's own container")
        else:
            seen.add(entry[key])


def merge(base: Json, patch: Json, field: str = "") -> Json:
    """Returns the strategic merge of a patch into a base. Neither is changed, and the result shares parts with both."""
    if isinstance(patch, list) and field in _MERGE_KEYS:
        return _merge_by_key(base if isinstance(base, list) else [], patch, field)
    if isinstance(patch, list) and field == "finalizers" and isinstance(base, list):
        return list({str(each): each for each in base + patch}.values())
    if not isinstance(patch, dict):
        return patch
    merged = dict(base) if isinstance(base, dict) and patch.get(_PATCH) not in ("replace", "delete") else {}
    for key, value in patch.items():
        if value is None or (isinstance(value, dict) and value.get(_PATCH) == "delete"):
            merged.pop(key, None)
        elif key != _PATCH:
            merged[key] = merge(merged.get(key), value, key)
    return merged


def _merge_by_key(base: list[Json], patch: list[Json], field: str) -> list[Json]:
    if not all(isinstance(entry, dict) for entry in base + patch):
        return patch
    key = _MERGE_KEYS[field]
    merged: list[Json] = [] if {_PATCH: "replace"} in patch else list(base)
    # An entry of the base is patched once: a port may be listed twice, for TCP and for UDP.
    places = {str(entry.get(key)): index for index, entry in enumerate(merged)}
    for entry in patch:
        if entry == {_PATCH: "replace"}:
            continue
        place = places.pop(str(entry.get(key)), len(merged))
        if place == len(merged):
            merged.append({})
        inherited = merged[place]
        if field in ("env", "volumes"):  # Each has one source, so a new one must not join the old.
            inherited = {name: inherited[name] for name in entry if name in inherited and name != "valueFrom"}
        merged[place] = None if entry.get(_PATCH) == "delete" else merge(inherited, entry)
    return [entry for entry in merged if entry is not None]


def by_name(value: Json) -> Json:
    """Turns a list of named entries, such as `env` or `volumes`, into a map. Any other value is returned as it is."""
    if isinstance(value, list) and all(isinstance(each, dict) and isinstance(each.get("name"), str) for each in value):
        return {each["name"]: each for each in value}
    return value


def main_container(pod: JsonObject) -> JsonObject:
    """Returns the `main` container of a well-formed pod template, or an empty map if it has none."""
    containers = (pod.get("spec") or {}).get("containers") or ()
    return next((each for each in containers if each.get("name") == MAIN_CONTAINER), {})


def with_main_first(pod: JsonObject) -> JsonObject:
    spec = pod.get("spec", {})
    others = [each for each in spec.get("containers", ()) if each["name"] != MAIN_CONTAINER]
    return pod | {"spec": spec | {"containers": [main_container(pod) or {"name": MAIN_CONTAINER}, *others]}}
