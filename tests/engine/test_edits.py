"""What an edit does before the first Job, and to a run's key."""

import pytest

from dagrun.api.status import RunStatus
from dagrun.definition.resolve import resolve
from dagrun.engine.effects import Launch
from dagrun.engine.facts import Checkpoint, DesiredRun, RunId
from tests.engine.rig import Rig, node


def desired(generation, claim):
    return DesiredRun(generation, resolve({"nodes": [node("a", image="i")], "workspace": {"claimName": claim}}))


def launches(rig):
    return [each for _ in range(3) for each in rig.scheduler.step(rig.now) if isinstance(each, Launch)]


def waiting_to_create():
    rig = Rig(nodes=1)
    rig.scheduler.load(RunId("run", "run"), Checkpoint(RunStatus()), desired(1, "dtaa"))
    (attempt,) = launches(rig)
    return rig, attempt


def test_an_attempt_that_only_waits_to_create_its_job_gives_way_to_an_edit():
    rig, first = waiting_to_create()
    rig.scheduler.set_desired("run", desired(2, "data"))
    assert ([each.attempt.number for each in launches(rig)], rig.scheduler.awaits_answer(first)) == ([1], False)
    assert rig.status().condition("Accepted").status == "True"


def test_an_edit_that_meets_a_create_under_way_is_taken_once_that_is_refused():
    rig, first = waiting_to_create()
    rig.scheduler.note_create(first, sent=True)
    rig.scheduler.set_desired("run", desired(2, "data"))
    assert (launches(rig), rig.status().condition("Accepted").reason) == ([], "DefinitionConflict")
    rig.scheduler.note_create(first, sent=False)
    assert (len(launches(rig)), rig.status().condition("Accepted").reason) == (1, "Accepted")


@pytest.mark.parametrize(
    ("edit", "reason", "key"),
    [
        ({"key": "new"}, "DefinitionConflict", "old"),
        ({}, "DefinitionConflict", "old"),
        ({"key": "new", "onChange": "Amend"}, "Accepted", "new"),
        ({"onChange": "Restart"}, "Accepted", None),
        ({"key": "taken", "onChange": "Amend"}, "DefinitionConflict", "old"),
        ({"key": "new", "onChange": "Amend", "params": {"p": 1}}, "Accepted", "new"),
    ],
)
def test_a_key_that_is_edited_after_the_first_job_is_refused_or_moved(edit, reason, key):
    rig = Rig()
    rig.apply(node("a"), key="taken", run="other")
    rig.apply(node("a"), key="old")
    rig.apply(node("a"), **edit)
    status, keys = rig.status(), rig.scheduler._state.keys
    assert (status.condition("Accepted").reason, status.state.key) == (reason, key)
    assert [each for each in ("old", "new", "taken") if keys.named(each, "run")] == ([key] if key else [])
    assert rig.launched == ["a", "a"]


def test_a_key_that_another_run_takes_while_the_edit_waits_is_not_taken_from_it():
    rig = Rig()
    rig.apply(node("a"), key="old")
    rig.apply(node("a", script="new"), key="new", onChange="Restart")
    rig.apply(node("b"), key="new", run="other")
    rig.end("a")
    assert (rig.status().condition("Accepted").reason, rig.status().state.key) == ("DefinitionConflict", "old")
