"""Priorities and shares change who goes next, and `queueTimeout` how long one waits."""

import pytest

from dagrun.adapters.jobs import JobRequest, job_manifest
from dagrun.api.quota import QueuePolicy
from dagrun.definition.cel.expressions import Tally
from dagrun.engine.effects import Launch
from dagrun.engine.facts import RunId
from dagrun.kube.owner import Owner
from tests.engine.rig import Rig, needs, node

BY_RUN, BY_TEAM = QueuePolicy(is_fair=True), QueuePolicy(is_fair=True, label="team")


def drain(rig):
    """Ends the oldest resident until none is left, and returns whose nodes were admitted in which order."""
    while attempt := next(iter(rig.scheduler._state.usage.residents()), None):
        rig.end(attempt.id.node, run=attempt.id.run.name)
    return "".join(each.attempt.run.name for each in rig.effects if isinstance(each, Launch))


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize(("most", "order"), [(None, "adcbe"), (1, "acdbe"), (-1, "abcde")])
def test_a_higher_priority_goes_first_and_equals_keep_their_order(most, order, restart):
    rig = Rig(policy=QueuePolicy(max_priority=most), nodes=1)
    for run, priority in zip("abcde", (0, 0, 1, 9, 0), strict=True):
        rig.apply(node("n"), run=run, priority=priority)
    if restart:
        rig.restart()
    assert drain(rig) == order


def test_a_priority_is_changed_while_queued_and_the_place_among_equals_is_kept():
    rig = Rig(nodes=1)
    for run in "abcd":
        rig.apply(node("n"), run=run)
    for run, priority in (("d", 1), ("b", -1), ("b", 0)):
        rig.apply(node("n"), run=run, priority=priority)
    assert drain(rig) == "adbc"


@pytest.mark.parametrize(("hard", "fields"), [({"nodes": 1}, {}), ({}, {"maxParallel": 1})])
def test_a_node_has_its_own_priority_or_that_of_its_sub_graph_or_its_run(hard, fields):
    inner = [node("inherits"), node("own", priority="${{ 1 }}")]
    rig = Rig(**hard)
    rig.apply(node("plain"), node("low", priority=0), node("s", nodes=inner, priority=7), priority=5, **fields)
    rig.finish_all()
    assert rig.launched == ["s/inherits", "plain", "s/own", "low"]


@pytest.mark.parametrize("restart", [False, True])
def test_under_fair_share_a_slot_goes_to_the_run_that_holds_least(restart):
    rig = Rig(policy=BY_RUN, nodes=4)
    rig.apply(node("n", forEach=8), run="a")
    rig.apply(node("n", forEach=4), run="b")
    if restart:
        rig.restart()
    assert drain(rig) == "aaaa" + "bbaa" + "bbaa"


def test_a_team_gains_nothing_from_having_more_runs_and_a_changed_label_counts():
    rig = Rig(policy=BY_TEAM, nodes=2)
    for run, team in zip("abcde", ("red", "red", "red", "red", "blue"), strict=True):
        rig.apply(node("n"), run=run, team=team)
    rig.scheduler.set_labels(RunId("d", "d"), {"team": "green"})
    assert drain(rig) == "abdce"


def test_a_share_is_its_largest_part_of_any_cap():
    rig = Rig(policy=BY_RUN, nodes=3, cpu=10)
    rig.apply(node("n", forEach=2, maxParallel=1, **needs(cpu=1)), run="c")
    rig.apply(node("big", **needs(cpu=8)), node("next", "gate", **needs(cpu=1)), node("gate", wait=1), run="a")
    rig.apply(node("n", forEach=2, **needs(cpu=1)), run="b")
    rig.cap(policy=QueuePolicy(), nodes=3, cpu=10)
    rig.wait(1)
    rig.cap(policy=BY_RUN, nodes=4, cpu=11)
    assert (rig.row("n[1]", "b").phase, rig.row("next", "a").phase) == ("Starting", "Queued")


def test_queue_timeout_fails_what_still_waits_and_spends_no_retry():
    rig = Rig(nodes=1)
    rig.apply(node("n", forEach=4, queueTimeout="1m", retries=3))
    rig.wait(30)
    rig.end("n[0]")
    rig.restart()
    rig.wait(29)
    assert rig.row("n[3]").phase == "Queued"
    rig.wait(1)
    assert [rig.row(f"n[{index}]").reason for index in range(4)] == [None, None, "QueueTimeout", "QueueTimeout"]
    assert rig.row("n[2]").message == "got no slot within its queueTimeout of 1m: DagQuota default caps nodes at 1"


def test_the_start_timeout_of_a_suspended_job_begins_when_it_is_resumed():
    rig = Rig()
    rig.apply(node("a", startTimeout="1m"))
    rig.change_job("a", suspended=True)
    rig.wait(3600)
    rig.change_job("a", suspended=False, resumed_at=rig.now)
    rig.wait(59)
    rig.restart()
    assert rig.row("a").phase == "Starting"
    rig.wait(1)
    assert rig.row("a").reason == "StartTimeout"


def test_job_metadata_merges_from_the_run_inwards_and_stays_off_the_pod():
    def labels(**values):
        return {"jobMetadata": {"labels": values}}

    own = node("a", **labels(c="${{ 'no' + 'de' }}"))
    defaults = {"image": "busybox", **labels(d="defaults")}
    rig = Rig()
    rig.apply(node("s", nodes=[own], **labels(b="inner", c="inner")), defaults=defaults, **labels(a="run", b="run"))
    [launch] = (each for each in rig.effects if isinstance(each, Launch))
    work, _ = launch.evaluation.job(Tally())
    job = job_manifest(
        Owner("ns", "run", "run"), JobRequest(launch.attempt, work, {}, None, None, "", None, (), launch.job_metadata)
    )
    assert job["metadata"]["labels"].items() >= {"a": "run", "b": "inner", "c": "node", "d": "defaults"}.items()
    assert "a" not in job["spec"]["template"]["metadata"]["labels"]
