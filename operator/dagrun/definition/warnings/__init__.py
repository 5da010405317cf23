"""Warns of what a valid manifest will not do, although its author most likely expects it to.

The command, the webhook and a run's Events all ask here. A warning never refuses a manifest, and is never stored.
"""

from collections.abc import Callable, Iterator

from dagrun.api.base import JsonObject
from dagrun.definition.problems import Problem
from dagrun.definition.rules.fields import as_stored
from dagrun.definition.warnings.containers import container_findings
from dagrun.definition.warnings.data import data_findings
from dagrun.definition.warnings.findings import Finding, fold
from dagrun.definition.warnings.layout import Layout
from dagrun.definition.warnings.no_effect import no_effect_findings
from dagrun.definition.warnings.overrides import override_findings
from dagrun.definition.warnings.retention import history_findings, retention_findings
from dagrun.definition.warnings.schedule import schedule_findings
from dagrun.definition.warnings.text import text_findings

__all__ = ["object_warnings", "run_warnings"]


def object_warnings(document: JsonObject, find_template: Callable[[str], JsonObject | None]) -> list[Problem]:
    """Returns the warnings of an object of any kind in which `check_object`, given the same arguments, found no fault.

    There are at most 20, and a cause that repeats is reported once, at its first place.
    """
    spec, kind = as_stored(document.get("spec") or {}, ())[0], document.get("kind")
    if kind in ("DagQuota", "DagStore"):
        return []
    is_schedule = kind == "CronDagRun"
    run = spec["runTemplate"]["spec"] if is_schedule else spec
    template = find_template(run["from"]) if run.get("from") else None
    layout = Layout(run, template, ("spec", "runTemplate", "spec") if is_schedule else ("spec",))
    findings = list(_findings(layout))
    if is_schedule:
        findings += [*schedule_findings(spec["schedule"]), *history_findings(spec, layout)]
    return [layout.seen_from_run(each) for each in fold(findings)]


def run_warnings(spec: JsonObject, template: JsonObject | None) -> list[Problem]:
    """Returns the warnings of a valid DagRun's spec, given the spec of the DagTemplate that it names."""
    return object_warnings({"kind": "DagRun", "spec": spec}, lambda _: template)


def _findings(layout: Layout) -> Iterator[Finding]:
    yield from override_findings(layout)
    yield from container_findings(layout)
    yield from data_findings(layout)
    yield from text_findings(layout)
    yield from no_effect_findings(layout)
    yield from retention_findings(layout)
