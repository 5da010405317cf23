"""Runs whose Jobs go through a second queue."""

from contextlib import closing

import pytest

from e2e.harness import held, node, quota, run
from e2e.harness.kueue import QUEUE_LABEL, Kueue
from e2e.harness.steering import outcomes, tries, wait_cause

IN_A_QUEUE = {"labels": {QUEUE_LABEL: "team"}}


@pytest.fixture
def kueue(bare_ns):
    with closing(Kueue(bare_ns)) as opened:
        yield opened


@pytest.mark.core
def test_a_node_waits_past_its_timeouts_is_preempted_and_runs_once_more(bare_ns, operators, kueue):
    ns, leader = bare_ns, operators.start(bare_ns, env=kueue.relay.env)
    clock = {"name": "clock", "wait": "16s"}
    ns.apply(quota(1), run("r", held("a", startTimeout="15s", lock="gpu"), clock, jobMetadata=IN_A_QUEUE))
    wait_cause(ns, "r", "a", "such as Kueue; its timeouts stand still")
    leader.terminate()
    operators.start(ns, env=kueue.relay.env)
    assert ns.wait_node("r", "clock", "Succeeded").phases["a"] == "Starting"

    kueue.admit(first := kueue.waiting("a"))
    ns.wait_node("r", "a", "Running")
    kueue.preempt(first)
    second = kueue.waiting("a", attempt=2)
    kueue.admit(kueue.waiting("a"))
    ns.wait("jobs", first, lambda job: "Failed" in [each["type"] for each in job["status"]["conditions"]], "to fail")
    kueue.admit(second)
    ns.release("r", "a", attempt=2)
    assert [each["reason"] for each in ns.succeeded("r").events("NodeRetried")] == ["Disrupted"]
    assert [len(each.pods) for each in ns.observer.attempts("r")] == [1, 1]


def test_a_run_is_cancelled_while_its_job_is_held_and_a_late_admission_starts_nothing(bare_ns, operators, kueue):
    ns = bare_ns
    operators.start(ns, env=kueue.relay.env)
    ns.apply(run("r", node("plain"), node("a", "plain", jobMetadata=IN_A_QUEUE)))
    job = kueue.waiting("a")
    ns.dagrun("cancel", "r", "--wait")
    kueue.admit(job)
    ns.wait("jobs", job, lambda seen: "Failed" in [each["type"] for each in seen["status"]["conditions"]], "to fail")
    assert outcomes(ns.finished("r")) == {"plain": "Succeeded", "a": "Cancelled/Cancelled"}
    assert (tries(ns, "r")["a"], ns.observer.attempts("r", "a")[0].pods) == ([1], [])
