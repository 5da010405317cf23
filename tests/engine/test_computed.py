"""Computed fields are evaluated for each attempt, and decide its Job, its place under a cap and its retries."""

import pytest

from dagrun.api.phases import NodeReason
from dagrun.engine.facts import Ending
from tests.engine.rig import FAILURE, Rig, node, retry

OOM = Ending(NodeReason.OOM_KILLED, "exit code 137", 137)


def memory(rig, name="a"):
    return rig.container(name)["resources"]["limits"]["memory"]


def test_a_cap_counts_the_requests_that_each_item_computes():
    rig = Rig(cpu=3)
    rig.apply(node("a", forEach=[2, 2, 9, 1], resources={"requests": {"cpu": "${{ item }}"}}))
    assert [rig.row(f"a[{index}]").phase for index in range(4)] == ["Starting", "Queued", "Failed", "Queued"]
    rig.restart()
    rig.end("a[0]")
    assert rig.running() == ["a[1]", "a[3]"]


def test_a_field_may_depend_on_how_the_previous_attempt_ended_also_after_a_retry_request():
    sized = "${{ attempt > 1 && previous.reason == 'OOMKilled' ? '8Gi' : '1Gi' }}"
    body = node("a", retries=1, resources={"limits": {"memory": sized}})
    rig = Rig()
    rig.apply(body)
    rig.end("a", FAILURE)
    rig.wait(2)
    assert (rig.row("a").attempt, memory(rig)) == (2, "1Gi")
    rig.end("a", OOM)
    rig.apply(body, requests=[retry()])
    assert (rig.row("a").attempt, memory(rig)) == (3, "8Gi")


def test_memory_grows_with_each_oom_kill_up_to_its_most():
    rig, seen = Rig(), []
    rig.apply(node("a", retries=9, resources={"limits": {"memory": "1Gi"}}, retryPolicy={"onOOM": {"max": "3Gi"}}))
    for ending in (OOM, FAILURE, OOM, OOM):
        rig.end("a", ending)
        rig.restart()
        rig.wait(300)
        seen.append(memory(rig))
    assert seen == ["2Gi", "2Gi", "3Gi", "3Gi"]


@pytest.mark.parametrize(
    ("condition", "phase", "message"),
    [
        ("previous.exitCode == 1", "Backoff", "exit code 1"),
        ("previous.exitCode == 2", "Failed", "exit code 1"),
        ("1 / (attempt - 2) > 0", "Failed", "exit code 1; not retried, because retryPolicy.condition"),
    ],
)
def test_a_retry_condition_decides_whether_there_is_another_attempt(condition, phase, message):
    rig = Rig()
    rig.apply(node("a", retries="${{ 1 + 1 }}", retryPolicy={"condition": condition}))
    rig.end("a", FAILURE)
    assert (rig.row("a").phase, rig.row("a").message[: len(message)]) == (phase, message)


@pytest.mark.parametrize(
    ("field", "cause"),
    [
        ({"timeout": "${{ result }}"}, "is not a duration"),
        ({"resources": {"limits": {"cpu": "${{ result }}"}}}, "is not a quantity"),
        ({"args": "${{ [attempt] }}"}, "convert it with string()"),
        ({"args": "${{ result }}"}, "args"),
        ({"image": "${{ result.tag }}"}, "image"),
    ],
)
def test_a_value_that_could_not_have_been_written_fails_the_node_without_a_job(field, cause):
    rig = Rig()
    rig.apply(node("a"), node("b", "a", **field))
    rig.end("a", result="soon")
    assert (rig.row("b").reason, cause in rig.row("b").message, rig.launched) == ("ExpressionError", True, ["a"])


def test_tuning_a_computed_request_counts_for_a_node_that_is_queued():
    rig = Rig(cpu=3)
    first = node("first", resources={"requests": {"cpu": 2}})
    rig.apply(first, node("a", resources={"requests": {"cpu": "${{ 2 }}"}}))
    rig.apply(first, node("a", resources={"requests": {"cpu": "${{ 1 }}"}}))
    assert rig.running() == ["first", "a"]


def test_a_later_node_reads_how_an_earlier_one_ended_and_what_it_wrote():
    reads = "[nodes.a.text, nodes.a.exitCode, nodes.a.reason, nodes.a.message, run.name]"
    rig = Rig()
    rig.apply(node("a"), node("b", "a", trigger="Always", inputs={"SEEN": reads}))
    rig.end("a", Ending(NodeReason.ERROR, "exit code 3", 3, "[1,  2]\n"))
    assert rig.inputs("b") == {"SEEN": '["[1,  2]",3,"Error","exit code 3","run"]'}


def test_a_computed_allowance_also_covers_a_failure_of_the_condition():
    rig = Rig()
    rig.apply(node("a", condition="1 / 0 > 0", allowFailure="${{ true }}"), node("b", "a"))
    assert (rig.row("a").reason, rig.launched) == ("ExpressionError", ["b"])
