import pytest

from dagrun.api.phases import NodeReason
from dagrun.engine.facts import Ending
from tests.engine.rig import Rig, node

FAILURE = Ending(NodeReason.ERROR, "exit code 1", 1)
EVICTION = Ending(NodeReason.DISRUPTED, "evicted", 137)


def wave_events(rig):
    return [(event.type.removeprefix("Wave"), event.wave) for event in rig.status().events if "Wave" in event.type]


def test_waves_describe_and_never_gate():
    rig = Rig()
    rig.apply(node("a"), node("c"), node("b", "a"))
    for name in "abc":
        rig.end(name)
    assert wave_events(rig) == [("Started", 0), ("Started", 1), ("Completed", 1), ("Completed", 0)]


def test_a_wave_completes_before_the_same_pass_starts_the_next():
    rig = Rig()
    rig.apply(node("a"), node("b", "a"))
    rig.end("a")
    assert wave_events(rig) == [("Started", 0), ("Completed", 0), ("Started", 1)]


@pytest.mark.parametrize(
    ("dependency", "outcomes"),
    [
        ("succeeded", [None, None, "NotTriggered", None]),
        ("allowed", [None, None, "NotTriggered", None]),
        ("failed", ["UpstreamFailed", "UpstreamFailed", None, None]),
        ("doomed", ["UpstreamFailed", "UpstreamFailed", None, None]),
        ("skipped", ["UpstreamSkipped", None, "NotTriggered", None]),
    ],
)
def test_each_trigger_follows_the_table(dependency, outcomes):
    triggers = ["AllSucceeded", "NoneFailed", "AnyFailed", "Always"]
    rig = Rig()
    rig.apply(
        node("succeeded"),
        node("allowed", allowFailure=True),
        node("failed"),
        node("doomed", "failed"),
        node("skipped", condition="false"),
        *(node(trigger, dependency, trigger=trigger) for trigger in triggers),
    )
    for name in rig.launched:
        rig.end(name, FAILURE if name in ("allowed", "failed") else None)
    assert [rig.row(trigger).reason for trigger in triggers] == outcomes
    assert rig.status().phase == "Failed"


def test_a_skip_from_a_failure_waits_for_a_quiet_run():
    rig = Rig()
    rig.apply(node("a"), node("b", "a"), node("other"))
    rig.end("a", FAILURE)
    assert rig.row("b").phase == "Pending"
    rig.end("other")
    assert rig.row("b").reason == "UpstreamFailed"


def test_a_group_partner_does_not_wait_for_a_quiet_run():
    rig = Rig()
    rig.apply(node("a"), node("b", "a", parallelWith=["c"]), node("c"), node("other"))
    rig.end("a", FAILURE)
    assert rig.launched == ["a", "other", "c"]


@pytest.mark.parametrize("order", ["ab", "ba"])
def test_the_primary_failure_does_not_depend_on_timing(order):
    rig = Rig()
    rig.apply(node("a"), node("b"))
    for name in order:
        rig.end(name, FAILURE)
    assert rig.status().primary_failure.node == "a"


def test_backoffs_grow_to_their_limit_and_survive_a_restart():
    rig = Rig()
    rig.apply(node("a", retries=3, retryPolicy={"delay": "2s", "factor": 3, "maxDelay": "10s"}))
    for attempt, delay in enumerate([2, 6, 10], start=1):
        rig.end("a", FAILURE)
        rig.wait(delay - 0.5)
        rig.restart()
        assert len(rig.launched) == attempt
        rig.wait(0.5)
    rig.end("a", FAILURE)
    assert (rig.row("a").attempt, rig.status().phase) == (4, "Failed")


def test_a_disruption_never_spends_retries():
    rig = Rig()
    rig.apply(node("a", retries=5, retryPolicy={"disruptions": 0}))
    rig.end("a", EVICTION)
    assert (rig.row("a").phase, rig.row("a").reason) == ("Failed", "Disrupted")


def test_suspended_time_does_not_count_against_the_timeout():
    rig = Rig()
    rig.apply(node("a"), timeout="10s")
    rig.wait(6)
    rig.apply(node("a"), timeout="10s", suspend=True)
    rig.wait(100)
    rig.apply(node("a"), timeout="10s")
    rig.wait(3)
    assert rig.row("a").phase == "Starting"
    rig.wait(1)
    assert (rig.row("a").phase, rig.row("a").reason) == ("Cancelled", "Timeout")


def test_a_retry_keeps_the_items_that_succeeded():
    nodes = node("fan", forEach=3), node("sum", "fan")
    rig = Rig()
    rig.apply(*nodes)
    for index in range(3):
        rig.end(f"fan[{index}]", FAILURE if index == 1 else None, result=str(index))
    rig.apply(*nodes, requests=[{"id": "again", "action": "Retry"}])
    rig.end("fan[1]", result="1")
    assert rig.launched[3:] == ["fan[1]", "sum"]
    assert rig.status().nodes[0].result == [0, 1, 2]


def test_a_node_that_is_removed_and_added_again_does_not_reuse_its_attempt_number():
    rig = Rig()
    rig.apply(node("a"), node("b"), onChange="Amend")
    rig.end("a")
    rig.end("b")
    rig.apply(node("a"), onChange="Amend")
    rig.restart()
    rig.apply(node("a"), node("b"), onChange="Amend")
    assert (rig.row("b").phase, rig.row("b").attempt) == ("Starting", 2)


@pytest.mark.parametrize("condition", ["result == 1", "nodes.a.result == 1", "nodes.a.?result.hasValue()"])
def test_reading_a_lost_result_fails_the_reader(condition):
    rig = Rig()
    rig.apply(node("a"), node("b", "a", condition=condition), node("c", "a", condition="nodes.a.phase == 'Succeeded'"))
    rig.end("a", Ending(exit_code=0, result=None))
    assert (rig.row("b").reason, rig.row("c").phase) == ("ResultLost", "Starting")


def test_a_run_that_ends_in_the_pass_that_calls_for_a_second_halt_comes_to_rest():
    rig = Rig()
    rollback = node("rollback", "a", trigger="Always", condition="1 / (1 - 1) == 0")
    rig.apply(node("a", retries=1, retryPolicy={"delay": "1h"}), rollback, timeout=5, failurePolicy="FailFast")
    rig.end("a", FAILURE)
    rig.scheduler.step(rig.now + 5)
    assert (rig.status().reason, rig.row("rollback").reason) == ("Timeout", "ExpressionError")
    assert not rig.scheduler.busy
