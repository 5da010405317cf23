import asyncio

import pytest

from dagrun.adapters.admission_review import Review
from dagrun.controller.webhook.validation import Webhook
from dagrun.definition.resolve import resolve
from dagrun.kube.kinds import RUN, TEMPLATE
from dagrun.kube.owner import Owner
from dagrun.kube.storage import definition_blob
from tests.controller.objects import Objects


def spec(script="true", **fields):
    return {"nodes": [{"name": "a", "image": "i", "script": script}], **fields}


def document(written, kind="DagRun", name="r", **status):
    identity = {"uid": name, "generation": 1, "resourceVersion": "1", "creationTimestamp": "2026-01-01T00:00:00Z"}
    metadata = {"namespace": "ns", "name": name, **identity}
    return {"apiVersion": "dagrun.dev/v1alpha1", "kind": kind, "metadata": metadata, "spec": written, "status": status}


def started(written, name="r", **state):
    definition = resolve(written)
    blob = definition_blob(Owner("ns", name, name), definition.source)
    state = {"definition": blob.name, "embedded": {blob.name: blob.packed()}} | state
    return document(written, name=name, phase="Running", fingerprint=definition.fingerprint, state=state)


def respond(new, old=None, api=None, namespaces=()):
    request = {"uid": "1", "namespace": "ns", "name": new["metadata"]["name"], "object": new, "oldObject": old}
    return asyncio.run(Webhook(api or Objects(), namespaces).review(Review.of({"request": request})))["response"]


def refusal(*arguments, **options):
    return respond(*arguments, **options).get("status", {}).get("message", "")


@pytest.mark.parametrize("control", [{"cancel": True}, {"suspend": True}, {"requests": [{"id": "1"}]}, {}])
def test_an_update_that_keeps_the_definition_passes_on_an_invalid_or_conflicting_run(control):
    conflicting = started(spec(), hadJob=True) | {"spec": spec("false")}
    for old in (document({"nodes": []}), conflicting):
        assert respond(document(old["spec"] | control), old)["allowed"]


@pytest.mark.parametrize("kind", ["CronDagRun", "DagQuota"])
def test_an_invalid_schedule_or_quota_can_be_suspended_but_not_created(kind):
    assert "spec.wrong: unknown field" in refusal(document({"wrong": 1}, kind))
    assert respond(document({"wrong": 1, "suspend": True}, kind), document({"wrong": 1}, kind))["allowed"]


@pytest.mark.parametrize(
    ("new", "had_job", "refused"),
    [
        (spec("false"), True, True),
        (spec("false"), False, False),
        (spec("false", onChange="Amend"), True, False),
        (spec("false", onChange="Restart"), True, False),
        (spec(timeout="1h", retention="1d"), True, False),
    ],
)
def test_only_a_changed_definition_of_a_run_that_had_a_job_conflicts(new, had_job, refused):
    assert refusal(document(new), started(spec(), hadJob=had_job)).startswith("DefinitionConflict") == refused


def test_true_is_a_change_from_one():
    assert "DefinitionConflict" in refusal(
        document(spec(params={"p": True})), started(spec(params={"p": 1}), hadJob=True)
    )


def test_a_run_that_took_over_an_outcome_has_started():
    old = started(spec(key="k"), key="k")
    old["status"] |= {"reusedFrom": "first", "phase": "Succeeded"}
    assert "DefinitionConflict" in refusal(document(spec("false", key="k")), old)


@pytest.mark.parametrize(
    ("script", "expired", "refused"), [("false", False, True), ("true", False, False), ("false", True, False)]
)
def test_a_key_conflicts_while_another_definition_holds_it(script, expired, refused):
    api, holder = Objects(), started(spec(key="k"), "first", key="k", expired=expired)
    holder["status"]["phase"] = "Succeeded"
    api.add(RUN.path("ns", "first"), holder)
    assert ("DagRun first holds this key" in refusal(document(spec(script, key="k")), api=api)) == refused


def test_a_run_and_a_schedule_are_checked_together_with_their_template():
    api, written = Objects(), {"from": "t", "nodes": [{"name": "a", "template": "bulid"}]}
    api.add(TEMPLATE.path("ns", "t"), document({"templates": {"build": {"image": "i"}}}, "DagTemplate", "t"))
    scheduled = document({"schedule": "@daily", "runTemplate": {"spec": written}}, "CronDagRun")
    for new in (document(written), scheduled):
        assert 'did you mean "build"?' in refusal(new, api=api)
        assert respond(new)["warnings"] == ['DagTemplate "t" does not exist; a run waits for it']


def test_what_cannot_be_judged_passes_with_a_warning():
    response = respond(document(spec(**{"from": "t"})), started(spec(), hadJob=True, definition="lost"))
    assert response["allowed"]
    assert "could not check" in response["warnings"][0]


def test_a_namespace_that_is_not_served_is_not_judged():
    assert respond(document({}), namespaces=["other"])["allowed"]


@pytest.mark.parametrize(
    ("edit", "expected"),
    [
        ({"key": "free"}, "spec.key changed"),
        ({"key": None}, "spec.key changed"),
        ({"key": "free", "onChange": "Amend"}, ""),
        ({"key": "taken", "onChange": "Restart"}, "DagRun other holds this key"),
    ],
)
def test_the_key_of_a_run_that_had_a_job_moves_only_if_edits_are_allowed_and_the_new_one_is_free(edit, expected):
    api = Objects()
    api.add(RUN.path("ns", "other"), started(spec(key="taken"), "other", key="taken"))
    message = refusal(document(spec(**edit)), started(spec(key="k"), key="k", hadJob=True), api=api)
    assert (expected in message, bool(message)) == (True, bool(expected))


def test_a_refused_edit_names_the_field_that_changed():
    assert "script" in refusal(document(spec("false")), started(spec(), hadJob=True))


@pytest.mark.parametrize("kind", ["DagRun", "DagTemplate"])
def test_a_valid_object_passes_with_its_warnings(kind):
    response = respond(document(spec("#!/usr/bin/python3\nprint(1)"), kind))
    assert response["allowed"]
    assert ["interpreter" in warning for warning in response["warnings"]] == [True]
