"""A pass does a bounded amount of work, and a control action does work in proportion to the nodes that it concerns."""

from contextlib import ExitStack

import pytest

from dagrun.api.phases import NodeReason
from dagrun.api.status import RunStatus
from dagrun.definition.resolve import resolve
from dagrun.engine.effects import Evaluate, Launch
from dagrun.engine.facts import Checkpoint, DesiredRun, Ending, RunId
from dagrun.engine.run.lifecycle import RunLifecycle
from dagrun.engine.work_budget import PASS_BUDGET
from tests.engine.rig import ROOM, Rig, node
from tests.simulator.work import Work

FAILURE = Ending(NodeReason.ERROR, "exit code 1", 1)
COSTLY = "lists.range(200).all(a, lists.range(200).all(b, a + b >= 0))"


def load(rig, name, *nodes):
    definition = resolve({"defaults": {"image": "busybox"}, "nodes": list(nodes)})
    rig.scheduler.load(RunId(name, name), Checkpoint(RunStatus()), DesiredRun(1, definition))


def launched_in(effects):
    return [each.attempt.node for each in effects if isinstance(each, Launch)]


def work_of(action, others):
    """Returns the work of an action on three nodes, in a run that has so many other, ended ones."""
    nodes = [node("bad"), node("busy"), node("queued"), *(node(f"n{i}", condition=False) for i in range(others))]
    rig, work = Rig(nodes=1), Work()
    rig.apply(*nodes)
    rig.end("bad", FAILURE)
    with ExitStack() as stack:
        for patch in work.patches():
            stack.enter_context(patch)
        for fields in action:
            rig.apply(*nodes, **fields)
    return work.done


@pytest.mark.parametrize(
    "action",
    [
        [{"suspend": True}, {}],
        [{"cancel": True}],
        [{"requests": [{"id": "1", "action": "Retry", "nodes": ["bad"]}]}],
    ],
    ids=["suspend and resume", "cancel", "retry"],
)
def test_an_action_costs_the_same_however_many_nodes_it_does_not_concern(action):
    assert 0 < work_of(action, 2000) == work_of(action, 0)


def test_a_small_run_gets_its_job_in_the_first_pass_beside_a_large_one():
    rig = Rig()
    load(rig, "large", *(node(f"n{index}") for index in range(5000)))
    load(rig, "small", node("only"))
    assert (launched_in(rig.scheduler.step(rig.now)), rig.scheduler.busy) == (["only"], True)


def test_a_run_is_not_stored_in_the_middle_of_a_turn():
    rig = Rig(nodes=1)
    load(rig, "run", *(node(f"n{index}") for index in range(5000)))
    rig.scheduler.step(rig.now)
    assert rig.scheduler.snapshot("run", RunStatus(), ROOM) is None
    rig.settle()
    assert rig.status().counts.queued == 4999


def test_a_costly_condition_is_decided_off_the_pass_while_other_runs_go_on():
    rig = Rig()
    load(rig, "run", node("costly", condition=COSTLY), node("plain"))
    effects = rig.scheduler.step(rig.now)
    (evaluate,) = [each for each in effects if isinstance(each, Evaluate)]
    assert (launched_in(effects), rig.scheduler.busy) == (["plain"], False)
    rig.answer(evaluate)
    rig.settle()
    assert rig.launched == ["costly"]


def test_a_capped_slot_waits_for_a_run_that_is_expected_and_a_free_one_does_not():
    capped, free = Rig(nodes=5), Rig()
    for rig in (capped, free):
        rig.scheduler.expect("unread")
        rig.apply(node("a"))
    assert (capped.launched, free.launched) == ([], ["a"])
    capped.scheduler.stop_expecting("unread")
    capped.settle()
    assert capped.launched == ["a"]


def test_nodes_that_all_fit_are_not_reported_as_queued_however_many_passes_admit_them():
    rig = Rig(nodes=5000)
    rig.apply(*(node(f"n{index}") for index in range(2000)))
    assert (len(rig.launched), {event.type for event in rig.status().events}) == (2000, {"RunStarted", "WaveStarted"})


def test_inputs_that_no_job_could_hold_are_refused_with_the_limit():
    rig = Rig()
    rig.apply(node("a", inputs={f"V{index}": "params.text" for index in range(40)}), params={"text": "x" * 100_000})
    assert (rig.row("a").reason, "3 MiB" in rig.row("a").message) == ("InputTooLarge", True)


def test_a_turn_that_never_fits_in_one_pass_still_comes_to_rest(monkeypatch):
    advance = RunLifecycle.advance

    def long_turn(run):
        yield 10 * PASS_BUDGET
        yield from advance(run)

    monkeypatch.setattr(RunLifecycle, "advance", long_turn)
    rig = Rig()
    load(rig, "run", node("a"))
    launched = [name for _ in range(20) for name in launched_in(rig.scheduler.step(rig.now))]
    assert (launched, rig.scheduler.busy) == (["a"], False)
