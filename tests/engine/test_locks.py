"""A lock has no more holders than its limit, from the first Job until the last container has stopped."""

import pytest

from dagrun.api.phases import NodeReason
from dagrun.engine.effects import Launch
from dagrun.engine.facts import Ending
from tests.engine.rig import FAILURE, Rig, node, retry

REPLACE = {"name": "x", "policy": "Replace"}
STOPPED = Ending(NodeReason.ERROR, "exit code 143", 143)


def started(rig):
    return [f"{each.attempt.run.name}/{each.attempt.node}" for each in rig.effects if isinstance(each, Launch)]


@pytest.mark.parametrize("restart", [False, True])
def test_runs_take_a_lock_by_priority_and_then_in_order_and_keep_it_between_their_jobs(restart):
    rig = Rig()
    for run, priority in zip("abcd", (0, 0, 0, 1), strict=True):
        rig.apply(node("n"), node("pause", "n", wait=5), node("m", "pause"), run=run, lock="x", priority=priority)
    assert (rig.status("b").phase, rig.status("b").message) == ("Pending", "waits for the lock x, held by a")
    for run in "adbc":
        rig.end("n", run=run)
        if restart:
            rig.restart()
        rig.wait(5)
        rig.end("m", run=run)
    assert started(rig) == [f"{run}/{name}" for run in "adbc" for name in "nm"]


def test_no_job_of_a_run_is_created_before_a_status_shows_its_lock():
    rig = Rig()
    rig.apply(node("a"), lock="x")
    [launch] = (each for each in rig.effects if isinstance(each, Launch))
    assert (launch.write_barrier, rig.status().lock.held_at) == (1, rig.now)


def test_a_stale_status_does_not_take_the_lock_from_the_run_that_has_it_by_now():
    rig = Rig()
    nodes = node("pause", wait=5), node("n", "pause"), node("m", "n")
    rig.apply(*nodes, run="a", lock="x")
    rig.apply(node("n"), run="b", lock="x")
    stale = rig.snapshot("a")
    rig.wait(1)
    rig.apply(*nodes, run="a", lock="x", cancel=True)
    rig.apply(*nodes, run="a", lock="x")
    rig.restart(a=stale)
    rig.wait(5)
    assert started(rig) == ["b/n"]
    rig.end("n", run="b")
    assert started(rig) == ["b/n", "a/n"]


def test_a_waiter_holds_no_slot_and_no_place_under_max_parallel_and_blocks_nobody():
    rig = Rig(nodes=3)
    rig.apply(node("n", lock="x"), run="a")
    rig.apply(node("both", lock=["x", "y"]), node("free"), run="b", maxParallel=1)
    rig.apply(node("n", lock="y"), run="c")
    assert (started(rig), rig.row("both", "b").wait_reason) == (["a/n", "b/free", "c/n"], "Lock")
    for run, name in (("a", "n"), ("b", "free")):
        rig.end(name, run=run)
    assert rig.why("both", "b") == "waits for the lock y, held by c/n"
    rig.end("n", run="c")
    assert started(rig)[-1] == "b/both"


def test_each_item_takes_a_limited_lock_and_those_that_wait_stay_a_range():
    rig = Rig()
    rig.apply(node("n", forEach=5000, lock={"name": "x", "limit": 2}))
    rig.end("n[1]")
    rig.restart()
    assert (rig.launched, len(rig.snapshot().rows.ranges)) == (["n[0]", "n[1]", "n[2]"], 6)
    assert rig.why("n[4]") == "waits for n[3] to get the lock first"


def test_items_with_locks_of_their_own_wait_only_for_those_and_hoard_none():
    rig = Rig()
    rig.apply(node("n", forEach=["x", "x", "y", "z"], lock="${{ item }}", maxParallel=2), run="a")
    rig.apply(node("n", lock="z"), run="b")
    assert started(rig) == ["a/n[0]", "a/n[2]", "b/n"]


def test_the_lowest_limit_binds():
    rig = Rig()
    for run, limit in zip("abcd", (3, 3, 1, 3), strict=True):
        rig.apply(node("n", lock={"name": "x", "limit": limit}), run=run)
    for run in "abd":
        rig.end("n", run=run)
    rig.apply(node("n", lock={"name": "x", "limit": 3}), run="e")
    assert started(rig) == ["a/n", "b/n", "d/n", "c/n"]


@pytest.mark.parametrize("nested", [False, True])
def test_it_is_given_back_for_a_backoff_and_taken_again(nested):
    fields, name = ({"nodes": [node("n")]}, "s/n") if nested else ({}, "s")
    rig = Rig()
    rig.apply(node("s", lock="x", retries=1, **fields), run="a")
    rig.apply(node("n", lock="x"), run="b")
    rig.end(name, FAILURE, run="a")
    rig.wait(10)
    assert started(rig) == [f"a/{name}", "b/n"]
    rig.end("n", run="b")
    assert started(rig)[2:] == [f"a/{name}"]


@pytest.mark.parametrize("leave", ["cancel", "delete"])
def test_it_is_held_until_the_containers_have_stopped(leave):
    rig = Rig()
    rig.apply(node("n"), run="a", lock="x")
    rig.apply(node("n"), run="b", lock="x")
    rig.start("n", run="a")
    if leave == "cancel":
        rig.apply(node("n"), run="a", lock="x", cancel=True)
    else:
        rig.scheduler.forget("a")
    rig.restart()
    assert started(rig) == ["a/n"]
    rig.end("n", STOPPED, run="a")
    assert started(rig) == ["a/n", "b/n"]


@pytest.mark.parametrize("on_run", [False, True])
def test_a_suspended_waiter_is_passed_over_and_keeps_its_turn(on_run):
    def apply(run, **fields):
        rig.apply(
            node("n", **({} if on_run else {"lock": "x"})), run=run, **({"lock": "x"} if on_run else {}), **fields
        )

    rig = Rig()
    for run in "abcd":
        apply(run)
    apply("b", suspend=True)
    rig.end("n", run="a")
    apply("b")
    rig.end("n", run="c")
    assert started(rig) == ["a/n", "c/n", "b/n"]


@pytest.mark.parametrize("is_free", [True, False])
def test_a_holder_that_is_given_a_further_lock_keeps_its_turn(is_free):
    rig, nodes = Rig(), (node("n"), node("m", "n"))
    rig.apply(node("n"), run="other", lock="z" if is_free else "y")
    rig.apply(*nodes, run="a", lock="x")
    rig.apply(node("n"), run="b", lock="x")
    rig.apply(*nodes, run="a", lock=["x", "y"])
    assert (rig.status("a").lock.held_at is not None) == is_free
    rig.end("n", run="other")
    assert rig.status("a").lock.held_at is not None
    rig.end("n", run="a")
    rig.end("m", run="a")
    assert started(rig) == ["other/n", "a/n", "a/m", "b/n"]


def test_a_cancelled_waiter_runs_nothing_without_its_lock():
    rig, nodes = Rig(), (node("n"), node("tidy", "n", trigger="Always"))
    rig.apply(*nodes, run="a", lock="x")
    rig.end("n", FAILURE, run="a")
    rig.apply(node("n"), run="b", lock="x")
    rig.end("tidy", run="a")
    rig.apply(*nodes, run="a", lock="x", requests=[retry()])
    assert rig.status("a").reason == "WaitingForLock"
    rig.apply(*nodes, run="a", lock="x", cancel=True)
    assert (rig.status("a").phase, started(rig)) == ("Cancelled", ["a/n", "a/tidy", "b/n"])


def test_replace_cancels_the_earlier_runs_and_a_retry_of_one_waits():
    rig = Rig()
    rig.apply(node("n"), run="a", lock=REPLACE)
    rig.start("n", run="a")
    rig.apply(node("n"), run="b", lock="x", suspend=True)
    rig.apply(node("n"), run="c", lock=REPLACE)
    rig.restart()
    assert (rig.status("b").reason, started(rig)) == ("Superseded", ["a/n"])
    rig.end("n", STOPPED, run="a")
    assert (rig.status("a").message, started(rig)[-1]) == ("superseded by c, whose lock has policy: Replace", "c/n")
    rig.apply(node("n"), run="a", lock=REPLACE, requests=[retry()])
    assert [rig.status(run).phase for run in "ac"] == ["Pending", "Running"]


def test_an_earlier_run_that_asks_late_is_replaced_too():
    rig = Rig()
    rig.apply(node("n"), run="a")
    rig.wait(1)
    rig.apply(node("n"), run="b", lock=REPLACE)
    rig.apply(node("n"), run="a", lock=REPLACE)
    assert [rig.row("n", run).phase for run in "ab"] == ["Cancelled", "Starting"]


@pytest.mark.parametrize("restart", [False, True])
def test_a_deadlock_of_three_fails_its_latest_member_alone(restart):
    rig = Rig()
    for run, held, wanted in ("axy", "byz", "czx"):
        rig.apply(node("first"), node("n", "first", lock=wanted), run=run, lock=held)
    rig.apply(node("n", lock="x"), run="bystander", lock="w")
    for run in "bca":
        rig.end("first", run=run)
        if restart:
            rig.restart()
    assert [rig.row("n", run).reason for run in ("a", "b", "c", "bystander")] == ["Deadlock", None, None, None]
    assert started(rig)[-1] == "bystander/n"


def test_a_lock_that_another_holder_will_give_back_is_no_deadlock():
    pool = {"name": "x", "limit": 2}
    rig = Rig()
    rig.apply(node("n", lock=pool), run="a")
    rig.apply(node("n", lock=pool), run="b", lock=pool)
    assert rig.row("n", "b").wait_reason == "Lock"
    rig.end("n", run="a")
    assert started(rig) == ["a/n", "b/n"]


def test_a_service_that_holds_what_its_dependent_needs_is_a_deadlock():
    rig = Rig()
    rig.apply(node("db", service=True, lock="x"), node("migrate", lock="x"), node("test", "db", "migrate"))
    assert rig.row("migrate").reason == "Deadlock"


def test_a_service_gives_way_when_its_dependent_waits_for_a_holder_that_has_no_room():
    rig = Rig(nodes=2)
    rig.apply(node("db", service=True), node("test", "db", lock="x"), run="a")
    rig.apply(node("n", parallelWith=["m"]), node("m"), run="b", lock="x")
    rig.start("db", run="a", ip="192.0.2.1")
    assert rig.row("db", "a").reason == "ResidencyDenied"


def test_queue_timeout_limits_the_wait_for_a_lock():
    rig = Rig()
    rig.apply(node("a", lock="x"), node("b", lock="x", queueTimeout=5))
    rig.wait(5)
    assert rig.row("b").message == "got no lock within its queueTimeout of 5s: waits for the lock x, held by run/a"


def test_nothing_is_kept_of_a_lock_that_nobody_uses():
    rig = Rig()
    rig.apply(node("s", lock="y", forEach=2, nodes=[node("n", lock="z")]), lock="x")
    rig.finish_all()
    assert (rig.status().phase, rig.status().lock, rig.scheduler._state.locks.locks) == ("Succeeded", None, {})
    assert [row.lock for row in rig.status().nodes] == [None] * 5


def test_a_deadlock_that_a_grant_to_a_service_closes_is_found():
    rig = Rig()
    rig.apply(node("n", lock="x"), run="earlier")
    rig.apply(node("db", service=True, lock="x"), node("migrate", lock="x"), node("test", "db", "migrate"))
    rig.end("n", run="earlier")
    assert rig.row("migrate").reason == "Deadlock"
