"""Approvals and waits hold their dependents back, with no Job and no slot."""

import pytest

from dagrun.engine.effects import Launch
from tests.engine.rig import START, Rig, needs, node, retry

GATE = node("gate", approval={"message": "Go?"}), node("after", "gate", inputs={"ANSWER": "result"})


def answer(action, *nodes, **fields):
    return [{"id": action, "action": action, "nodes": list(nodes), **fields}]


def test_an_approval_gives_its_value_and_is_stored_before_a_dependent_gets_a_job():
    rig = Rig()
    rig.apply(*GATE)
    rig.restart()
    before = rig.snapshot().write_barrier
    assert (rig.row("gate").phase, rig.status().counts.approvals, rig.launched) == ("Waiting", 1, [])
    rig.apply(*GATE, requests=answer("Approve", "gate", value={"n": 2}, by="ada"))
    assert (rig.inputs("after"), rig.row("gate").message) == ({"ANSWER": '{"n":2}'}, "approved by ada")
    assert next(each for each in rig.effects if isinstance(each, Launch)).write_barrier > before


@pytest.mark.parametrize(
    ("request_", "reason"),
    [
        (answer("Approve", "after"), "NodeNotWaiting"),
        (answer("Approve", "gate", "later"), "NodeNotWaiting"),
        (answer("Reject", "nowhere"), "NodeNotFound"),
        (answer("Approve", "gate", value="x" * 5000), "InvalidRequest"),
        (answer("Send", "gate", message="hello"), "NodeNotContinuable"),
    ],
)
def test_a_request_that_does_not_fit_changes_nothing(request_, reason):
    rig = Rig()
    rig.apply(*GATE, node("later", "after", approval={}), requests=request_)
    assert (rig.status().requests[0].reason, rig.row("gate").phase) == (reason, "Waiting")


def test_a_fan_outs_name_answers_the_items_that_wait():
    gates = node("gate", forEach=3, maxParallel=2, approval={"message": "Item ${{ index }}?"})
    rig = Rig()
    rig.apply(gates)
    rig.apply(gates, requests=answer("Reject", "gate", message="no"))
    assert [rig.row(f"gate[{index}]").message for index in range(3)] == ["rejected: no", "rejected: no", "Item 2?"]


@pytest.mark.parametrize(
    ("default", "ending"), [({}, ("Failed", "Timeout", None)), ({"default": 0}, ("Succeeded", None, 0))]
)
def test_at_its_timeout_an_approval_takes_its_default_or_fails(default, ending):
    rig = Rig()
    rig.apply(node("gate", approval={"timeout": "1m", **default}))
    rig.wait(59)
    rig.restart()
    assert rig.row("gate").phase == "Waiting"
    rig.wait(1)
    assert (rig.row("gate").phase, rig.row("gate").reason, rig.row("gate").result) == ending


@pytest.mark.parametrize(
    "until", ["10m", "2027-01-15T09:10:00+01:00", "${{ timestamp(1800000000) + duration('10m') }}"]
)
def test_a_wait_ends_at_its_time_whoever_leads(until):
    rig = Rig()
    rig.apply(node("pause", wait=until), node("after", "pause"))
    rig.wait(599)
    rig.restart()
    assert (rig.launched, rig.scheduler.next_timer()) == ([], START + 600)
    rig.wait(1)
    assert rig.launched == ["after"]


def test_a_cancel_needs_no_answer_even_from_an_approval_in_finally():
    spec = {"finally": [node("ask", approval={})]}
    rig = Rig()
    rig.apply(node("job"), *GATE, **spec)
    rig.end("job")
    rig.apply(node("job"), *GATE, **spec, cancel=True)
    assert (rig.status().phase, rig.row("ask").phase) == ("Cancelled", "Cancelled")


def test_a_wave_that_starts_again_and_ends_in_the_same_pass_completes_again():
    nodes = node("gate", approval={}), node("large", **needs(cpu=2))
    rig = Rig(cpu=1)
    rig.apply(*nodes, failurePolicy="FailFast")
    rig.apply(*nodes, failurePolicy="FailFast", requests=[retry()])
    events = [each.type for each in rig.status().events if each.type.startswith("Wave")]
    assert events == ["WaveStarted", "WaveCompleted"] * 2
