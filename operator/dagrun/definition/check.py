"""Finds every problem in an object of any of dagrun's kinds, for both `dagrun validate` and the webhook."""

from collections.abc import Iterator

from dagrun.api.base import Json, JsonObject
from dagrun.api.names import API_VERSION, is_object_name
from dagrun.api.spec import DagRunSpec, DagTemplateSpec
from dagrun.definition.calls import FindTemplate, find_calls
from dagrun.definition.problems import Hints, InvalidDefinitionError, Problem, quote
from dagrun.definition.rules.draft import SPEC, read_draft
from dagrun.definition.rules.examine import examine
from dagrun.definition.rules.fields import as_stored, field_problems, wrong_type
from dagrun.definition.rules.images import image_problems
from dagrun.definition.rules.schedule import cron_expression, schedule_fault, time_zone_fault

__all__ = ["check_object", "cron_expression", "field_problems", "object_name_fault"]

_KINDS = ("DagRun", "DagQuota", "DagStore", "DagTemplate", "ClusterDagTemplate", "CronDagRun")
_TOP_LEVEL = ("apiVersion", "kind", "metadata", "spec", "status")
_RUN_SPEC = (*SPEC, "runTemplate", "spec")


def check_object(document: JsonObject, find_template: FindTemplate) -> list[Problem]:
    """Returns every problem of the object. `find_template` gives the spec that a `from` names, or None."""
    problems = list(_envelope_problems(document))
    spec = document.get("spec")
    match document.get("kind"):
        case "DagRun":
            problems += _run_problems(spec, find_template, is_scheduled=_is_scheduled(document))
        case "DagTemplate" | "ClusterDagTemplate":
            problems += _definition_problems(spec, None, find_template, DagTemplateSpec, is_partial=True)
        case "DagQuota" | "DagStore" as kind:
            # Like the schedule's model, it brings the status models, which checking a run need not wait for.
            from dagrun.api.quota import DagQuotaSpec
            from dagrun.api.store import DagStoreSpec

            spec, faults = as_stored({} if spec is None else spec, SPEC)
            problems += faults or field_problems(DagQuotaSpec if kind == "DagQuota" else DagStoreSpec, spec, SPEC)
        case "CronDagRun":
            spec, faults = as_stored({} if spec is None else spec, SPEC)
            problems += faults or _cron_problems(spec, find_template)
        case other:
            problems.append(Problem(("kind",), wrong_type(f"{', '.join(_KINDS[:-1])} or {_KINDS[-1]}", other)))
    return problems


def _envelope_problems(document: JsonObject) -> Iterator[Problem]:
    hints = Hints()
    for key in map(str, document):
        if key not in _TOP_LEVEL:
            yield Problem((key,), "unknown field" + hints.nearest(key, _TOP_LEVEL))
    if document.get("apiVersion", API_VERSION) != API_VERSION:
        yield Problem(("apiVersion",), wrong_type(API_VERSION, document["apiVersion"]))
    metadata = document.get("metadata")
    if metadata is not None and not isinstance(metadata, dict):
        yield Problem(("metadata",), wrong_type("a map", metadata))
    elif metadata and (name := metadata.get("name")) not in (None, ""):
        if not isinstance(name, str):
            yield Problem(("metadata", "name"), wrong_type("text", name))
        elif fault := object_name_fault(name):
            yield Problem(("metadata", "name"), fault)


def object_name_fault(name: str) -> str | None:
    """Returns why the API server would refuse this as the name of an object, if it would."""
    if is_object_name(name):
        return None
    rule = "use up to 253 lower-case letters, digits, - and ., with a letter or a digit at each end"
    return f"{quote(name)} is no valid object name; {rule}"


def _is_scheduled(run: JsonObject) -> bool:
    """Returns whether a CronDagRun made this run, from a definition that an earlier release may have accepted."""
    metadata = run.get("metadata")
    owners = metadata.get("ownerReferences") if isinstance(metadata, dict) else None
    return isinstance(owners, list) and any(
        isinstance(each, dict) and each.get("kind") == "CronDagRun" for each in owners
    )


def _run_problems(spec: Json, find_template: FindTemplate, *, is_scheduled: bool = True) -> list[Problem]:
    name = spec.get("from") if isinstance(spec, dict) else None
    template = find_template(name) if isinstance(name, str) and name else None
    is_partial = name is not None and template is None
    checks_images = not is_scheduled and not is_partial
    return _definition_problems(
        spec, template, find_template, DagRunSpec, is_partial=is_partial, checks_images=checks_images
    )


def _definition_problems(
    spec: Json,
    template: Json,
    find_template: FindTemplate,
    model: type[DagTemplateSpec],
    *,
    is_partial: bool,
    checks_images: bool = False,
) -> list[Problem]:
    try:
        called = find_calls(spec, template, find_template).found
        draft = read_draft(spec, template, called, model=model, is_partial=is_partial)
        graph = examine(draft, may_be_called=model is DagTemplateSpec)
    except InvalidDefinitionError as error:
        return error.problems
    problems = draft.problems()
    if problems or not checks_images:
        return problems
    return list(dict.fromkeys(image_problems(draft, graph)))


def _cron_problems(spec: Json, find_template: FindTemplate) -> list[Problem]:
    from dagrun.api.cron import CronDagRunSpec

    problems = field_problems(CronDagRunSpec, spec, SPEC)
    if not isinstance(spec, dict):
        return problems
    for name, judge in (("schedule", schedule_fault), ("timeZone", time_zone_fault)):
        if isinstance(spec.get(name), str) and (fault := judge(spec[name])):
            problems.append(Problem((*SPEC, name), fault))
    run = spec["runTemplate"].get("spec") if isinstance(spec.get("runTemplate"), dict) else None
    if not isinstance(run, dict):
        return problems
    problems = [problem for problem in problems if problem.path[: len(_RUN_SPEC)] != _RUN_SPEC]
    if run.pop("key", None) is not None:
        problems.append(Problem((*_RUN_SPEC, "key"), "is not allowed here: every run after the first would be refused"))
    if run.get("params") is None or isinstance(run["params"], dict):
        run["params"] = (run.get("params") or {}) | {"scheduledTime": "1970-01-01T00:00:00Z"}
    return problems + [Problem(_RUN_SPEC + each.path[1:], each.message) for each in _run_problems(run, find_template)]
