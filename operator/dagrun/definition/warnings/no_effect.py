"""Warns about fields and comparisons that can never take effect."""

import re
from collections.abc import Iterator

from dagrun.api.base import Json
from dagrun.api.phases import NodePhase, NodeReason
from dagrun.definition.problems import Hints, Path, listed, quote
from dagrun.definition.warnings.findings import Finding
from dagrun.definition.warnings.layout import Layout, Written, inherited

_COMPARISON = re.compile(
    r"""(?<![\w.])(?:run|previous|nodes(?:\.\w{1,253}|\[[^\]]{1,260}\]))\.(phase|reason) ?[!=]= ?["'](\w{1,40})["']"""
)
_FAILURE_FIELD = re.compile(r"(?<![\w.])run\.failures\[\d{1,5}\]\.(\w{1,40})")
_VALUES = {"phase": [each.value for each in NodePhase], "reason": [each.value for each in NodeReason]}
_FAILURE_FIELDS = ["node", "reason", "message", "exitCode"]


def no_effect_findings(layout: Layout) -> Iterator[Finding]:
    """Yields each finding once, however many nodes inherit the field that causes it."""
    checked: set[Path] = set()
    needed: set[tuple[Path, str]] = set()
    services: list[Written] = []
    for stack in layout.stacks():
        path, node = stack[0]
        needed.update((path[:-1], name) for name in node.get("dependsOn") or ())
        if "name" in node and (service := inherited(stack, "service")) and service.value:
            services.append(stack[0])
        if "name" in node and "from" not in node and not (layout.lacks_template or layout.sets("retries", stack)):
            yield from _idle_policy(inherited(stack, "retryPolicy"))
        for body in (each for each in stack if each.path not in checked):
            checked.add(body.path)
            yield from (found for place, text in _expressions(body) for found in _misspelt(text, place))
    for path in (each.path for each in services if (each.path[:-1], each.value["name"]) not in needed):
        yield Finding(
            "unused service", path, "no node depends on this service, so it is stopped as soon as it is ready"
        )


def _idle_policy(policy: Written | None) -> Iterator[Finding]:
    for name in ("condition", "onOOM"):
        if policy and name in policy.value:
            yield Finding(
                f"idle {name}", (*policy.path, name), "leads to no further attempt by itself; set retries too"
            )


def _expressions(body: Written) -> Iterator[tuple[Path, str]]:
    path, fields = body
    found: list[tuple[Path, Json]] = [((*path, "condition"), fields.get("condition"))]
    found.append(((*path, "retryPolicy", "condition"), (fields.get("retryPolicy") or {}).get("condition")))
    found += (
        ((*path, name, key), each) for name in ("inputs", "with") for key, each in (fields.get(name) or {}).items()
    )
    return ((place, text) for place, text in found if isinstance(text, str))


def _misspelt(text: str, path: Path) -> Iterator[Finding]:
    for field, value in _COMPARISON.findall(text):
        if value not in _VALUES[field]:
            yield Finding(f"{field} {value}", path, f"no {field} is {quote(value)}{_advice(value, _VALUES[field])}")
    for field in _FAILURE_FIELD.findall(text):
        if field not in _FAILURE_FIELDS:
            yield Finding(f"failure {field}", path, f"a failure has {listed(_FAILURE_FIELDS)}, but no {quote(field)}")


def _advice(value: str, known: list[str]) -> str:
    return Hints().nearest(value, known) or f"; it is one of {listed(known, len(known), 'or')}"
