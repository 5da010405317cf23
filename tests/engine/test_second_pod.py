"""A Job controller that never hears the answer to its create makes a second pod, and later deletes either."""

from dataclasses import replace

import pytest

from dagrun.api.phases import NodeReason
from dagrun.engine.effects import Read, Stop
from dagrun.engine.facts import Ending, StopCause
from dagrun.engine.scheduler import Scheduler
from tests.engine.rig import Rig, node

DELETED = Ending(NodeReason.DISRUPTED, "its pod was deleted")


@pytest.fixture
def rig():
    rig = Rig()
    rig.apply(node("a", retryPolicy={"disruptions": 0}), node("b", "a"))
    rig.start("a")
    rig.start("a", pod="twin")
    return rig


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize(("surplus", "kept"), [("pod", "twin"), ("twin", "pod")])
def test_the_pod_that_is_left_decides(rig, surplus, kept, restart):
    rig.end("a", DELETED, pod=surplus)
    if restart:
        rig.restart()
    assert rig.row("a").phase == "Running"
    rig.end("a", result="7", pod=kept)
    assert (rig.row("a").result, rig.launched) == (7, ["a", "b"])


def test_a_pod_that_vanishes_unseen_leaves_the_outcome_to_its_twin(rig):
    rig.lose("a")
    rig.end("a", pod="twin")
    assert rig.launched == ["a", "b"]


def test_a_twin_that_ended_first_decides_when_its_job_has_deleted_the_other(rig):
    rig.end("a", Ending(NodeReason.ERROR, "exit code 3", 3), pod="twin")
    rig.end("a", DELETED)
    assert rig.row("a").reason == "Error"


def test_the_loss_of_both_is_a_disruption(rig):
    rig.end("a", DELETED)
    rig.end("a", DELETED, pod="twin")
    assert (rig.row("a").phase, rig.row("a").reason) == ("Failed", "Disrupted")


def test_dependents_wait_until_a_twin_that_still_runs_has_been_stopped(rig):
    rig.end("a", Ending(exit_code=0, at=rig.now))
    [stop] = [each for each in rig.effects if isinstance(each, Stop)]
    assert (stop.pods, rig.launched) == ((f"{rig.row('a').job}-twin",), ["a"])
    rig.end("a", Ending(NodeReason.ERROR, "exit code 143", 143), pod="twin")
    assert (rig.row("a").phase, rig.launched) == ("Succeeded", ["a", "b"])


def test_a_deleted_pod_is_no_disruption_until_a_direct_read_has_looked_for_its_twin():
    rig = Rig()
    rig.answers_reads = False
    rig.apply(node("a", retryPolicy={"disruptions": 0}))
    rig.end("a", DELETED, pod="twin")
    assert [type(each) for each in rig.effects if isinstance(each, Read | Stop)] == [Read]
    rig.end("a")
    assert rig.row("a").phase == "Succeeded"


def test_a_twin_that_never_started_is_stopped_without_deleting_the_pod_that_has_the_outcome(rig):
    rig.report("a", "twin", has_logs=False, started_at=None)
    rig.end("a", Ending(exit_code=0, at=rig.now))
    assert [each.whole_job for each in rig.effects if isinstance(each, Stop)] == [False]


def test_a_new_leader_that_sees_only_the_surplus_pod_looks_before_it_disables_the_job(rig):
    rig.report("a", "twin", interrupted=True)
    [job] = rig.scheduler.jobs_of("run")
    leader = Scheduler()
    leader.see_job(job, rig.now)
    leader.see_pod(rig.report("a", "twin"), rig.now)
    assert [type(each) for each in leader.step(rig.now)] == [Read]


def test_a_new_leader_leaves_a_job_alone_whose_other_pod_has_the_outcome(rig):
    rig.end("a", Ending(exit_code=0), pod="twin")
    [job] = rig.scheduler.jobs_of("run")
    leader = Scheduler()
    leader.see_job(job, rig.now)
    leader.see_pod(rig.report("a", "pod", interrupted=True), rig.now)
    leader.see_pod(rig.report("a", "twin"), rig.now)
    leader.was_read(job.attempt, rig.now)
    assert [each for each in leader.step(rig.now) if isinstance(each, Stop) and each.whole_job] == []


def test_a_new_leader_looks_for_the_pod_of_a_stopped_job_before_it_disables_the_job(rig):
    [job] = rig.scheduler.jobs_of("run")
    leader = Scheduler()
    leader.see_job(replace(job, stopped=StopCause.LEFTOVER), rig.now)
    assert [type(each) for each in leader.step(rig.now)] == [Read]
    leader.was_read(job.attempt, rig.now)
    assert [each.whole_job for each in leader.step(rig.now)] == [True]
