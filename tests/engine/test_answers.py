"""The answer to a request says what will really happen."""

import pytest

from dagrun.api.phases import NodeReason
from dagrun.engine.facts import Ending
from tests.engine.rig import Rig, node

FAILURE = Ending(NodeReason.ERROR, "exit code 1", 1)
CHAIN = node("a"), node("b"), node("m", "a", "b"), node("z", "m"), node("last", "z", trigger="AnyFailed")


def answer(rig, nodes, named, action="Retry", **spec):
    request = {"id": "1", "action": action, "nodes": named} | ({"message": "hi"} if action == "Send" else {})
    rig.apply(*nodes, requests=[request], **spec)
    (given,) = rig.status().requests
    return given.reason or given.outcome, given.message


def cancelled():
    rig = Rig()
    rig.apply(*CHAIN)
    rig.apply(*CHAIN, cancel=True)
    for name in "ab":
        rig.end(name, FAILURE)
    return rig


@pytest.mark.parametrize(
    ("named", "action", "reason", "blamed"),
    [
        (["z"], "Retry", "NodeNotRetryable", "m"),
        (["z"], "Send", "NodeNotContinuable", "m"),
        (["a", "z"], "Retry", "NodeNotRetryable", "b"),
    ],
)
def test_a_node_that_would_only_be_skipped_is_not_revived(named, action, reason, blamed):
    rig = cancelled()
    expected = f"z depends on {blamed}, which was cancelled; retry both, or the whole run"
    assert answer(rig, CHAIN, named, action) == (reason, expected)
    assert rig.status().phase == "Cancelled"


def test_descendants_that_another_node_keeps_from_running_are_not_promised():
    expected = "running a again, then 1 descendant; not m, z, because of b, which was cancelled"
    assert answer(cancelled(), CHAIN, ["a"]) == ("Accepted", expected)


def test_a_node_whose_trigger_takes_a_failure_is_revived_by_itself():
    rig = cancelled()
    assert answer(rig, CHAIN, ["last"]) == ("Accepted", "running last again")
    assert rig.launched[-1] == "last"


def test_a_retry_of_a_suspended_run_says_that_it_waits():
    rig = Rig()
    rig.apply(node("a"))
    rig.end("a", FAILURE)
    assert answer(rig, [node("a")], None, suspend=True) == ("Accepted", "will run a again when the run is resumed")
    assert rig.launched == ["a"]
