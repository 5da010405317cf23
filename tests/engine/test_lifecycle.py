"""A run goes through named stages, and only a stored ending lets it expire or be reused."""

import pytest

from dagrun.api.phases import NodeReason, RunReason
from dagrun.api.status import RunStatus
from dagrun.engine.attempt_state import AttemptPhase, AttemptState
from dagrun.engine.effects import Launch, Load, Purge
from dagrun.engine.facts import AttemptId, Checkpoint, DesiredRun, Ending, Rejection, RunId
from dagrun.engine.run.state import RunStage
from tests.engine.rig import Rig, node

FAILURE = Ending(NodeReason.ERROR, "exit code 1", 1)
RETRY = [{"id": "1", "action": "Retry"}]


def stage(rig, run="run"):
    return rig.scheduler._runs[run].state.stage


def store(rig, run="run", taken=None):
    rig.scheduler.stored(RunId(run, run), taken or rig.snapshot(run))
    rig.settle()


def effects(rig, kind):
    return [each for each in rig.effects if isinstance(each, kind)]


def rejected(reason):
    rig = Rig()
    rig.scheduler.load(RunId("run", "run"), Checkpoint(RunStatus()), DesiredRun(1, Rejection(reason, "why")))
    rig.settle()
    return rig


def test_a_run_expires_only_once_its_ending_is_stored_and_is_purged_once():
    rig = Rig()
    rig.apply(node("a"), retention="10s")
    assert stage(rig) is RunStage.RUNNING
    rig.end("a")
    rig.wait(60)
    assert (stage(rig), effects(rig, Purge)) == (RunStage.ENDED, [])
    store(rig)
    rig.wait(60)
    assert (stage(rig), len(effects(rig, Purge)), rig.status().state.expired) == (RunStage.EXPIRED, 1, True)


def test_the_write_of_an_ending_that_a_retry_has_undone_changes_nothing():
    rig = Rig()
    rig.apply(node("a"))
    rig.end("a", FAILURE)
    ended = rig.snapshot()
    rig.apply(node("a"), requests=RETRY)
    store(rig, taken=ended)
    assert (stage(rig), rig.scheduler.is_finished("run")) == (RunStage.RUNNING, False)


def test_the_job_of_a_retry_has_a_higher_write_barrier_than_the_first():
    rig = Rig()
    rig.apply(node("a"))
    rig.end("a", FAILURE)
    rig.apply(node("a"), requests=RETRY)
    assert [each.write_barrier for each in effects(rig, Launch)] == [0, 1]


def test_a_run_with_the_same_key_reuses_an_outcome_only_once_that_is_stored():
    rig = Rig()
    rig.apply(node("a"), key="k")
    rig.apply(node("a"), key="k", run="second")
    rig.end("a")
    assert stage(rig, "second") is RunStage.REUSING
    store(rig)
    assert (rig.status("second").phase, rig.status("second").reused_from, rig.launched) == ("Succeeded", "run", ["a"])


def test_a_run_whose_key_holder_is_deleted_runs_by_itself():
    rig = Rig()
    rig.apply(node("a"), key="k")
    rig.apply(node("a"), key="k", run="second")
    rig.scheduler.forget("run")
    rig.settle()
    assert (stage(rig, "second"), rig.status("second").reused_from) == (RunStage.RUNNING, None)


@pytest.mark.parametrize(
    ("reason", "expected", "phase"),
    [
        (RunReason.TEMPLATE_NOT_FOUND, RunStage.UNDEFINED, "Pending"),
        (RunReason.INVALID_DEFINITION, RunStage.ENDED, "Failed"),
    ],
)
def test_a_run_without_a_definition_waits_for_a_template_and_fails_for_anything_else(reason, expected, phase):
    rig = rejected(reason)
    assert (stage(rig), rig.status().phase) == (expected, phase)


def test_an_unloaded_run_is_loaded_again_when_its_clean_up_is_due():
    rig = Rig()
    rig.apply(node("a"), retention="1h")
    rig.end("a")
    store(rig)
    assert rig.scheduler.is_finished("run")
    rig.scheduler.unload_ended(RunId("run", "run"), rig.status())
    rig.wait(3599)
    assert effects(rig, Load) == []
    rig.wait(1)
    assert effects(rig, Load) == [Load(RunId("run", "run"))]


def test_a_transition_that_is_not_in_the_table_is_refused():
    rig = Rig()
    rig.apply(node("a"))
    with pytest.raises(ValueError, match="from RUNNING to EXPIRED"):
        rig.scheduler._runs["run"].state.move_to(RunStage.EXPIRED)
    attempt = AttemptState(AttemptId(RunId("run", "run"), "a", 1, "job"), 0)
    attempt.move_to(AttemptPhase.CREATED)
    with pytest.raises(ValueError, match="from CREATED to RESERVED"):
        attempt.move_to(AttemptPhase.RESERVED)


def test_asking_the_scheduler_changes_nothing():
    rig = Rig(nodes=1)
    rig.apply(node("a"), node("fan", forEach=500))
    rig.start("a")
    before = rig.snapshot()
    rig.scheduler.figures()
    assert (rig.snapshot(), rig.scheduler.busy, len(rig.table().declared["fan"].items)) == (before, False, 1)
