"""A run of more than 10,000 nodes gets its Jobs a part at a time, and holds up no other run while it waits."""

import pytest

from dagrun.engine.nodes import job_limit
from dagrun.engine.status.spent import KEPT_FAILURES
from tests.engine.rig import Rig, node

FAN = node("fan", forEach=100_000)


@pytest.mark.parametrize("hard", [{}, {"gpu": 1}, {"nodes": 5000}], ids=["no cap", "another resource", "a wide cap"])
def test_a_thousand_jobs_start_at_once_and_another_run_passes_the_rest(hard):
    rig = Rig(**hard)
    rig.apply(FAN)
    assert len(rig.launched) == 1000
    assert "queued: waits for earlier Jobs to start" in rig.status().message
    rig.apply(node("small"), run="small")
    rig.start("fan[0]")
    assert rig.launched[1000:] == ["small", "fan[1000]"]


def test_below_its_limits_a_large_run_keeps_its_place_in_the_queue():
    rig = Rig(nodes=1)
    rig.apply(FAN)
    rig.apply(node("late"), run="late")
    rig.end("fan[0]")
    assert (rig.launched, rig.status().counts.queued) == (["fan[0]", "fan[1]"], 99_998)


def test_a_smaller_run_has_no_such_limit():
    rig = Rig()
    rig.apply(node("fan", forEach=1500))
    assert len(rig.launched) == 1500


def test_the_jobs_that_failed_nodes_keep_leave_room_for_the_rest():
    assert job_limit.MOST_ENDED >= 2 * KEPT_FAILURES


def test_a_service_is_not_failed_for_a_node_that_only_waits_for_deletes(monkeypatch):
    monkeypatch.setattr(job_limit, "MOST_ENDED", 2)
    rig = Rig(nodes=2)
    rig.apply(node("db", service=True), node("fan", "db", forEach=20_000))
    rig.start("db", ip="192.0.2.1")
    rig.end("fan[0]")
    rig.end("fan[1]")
    rig.restart()
    assert (rig.launched, rig.table()["db"].phase) == (["db", "fan[0]", "fan[1]"], "Running")
    assert "waits for ended Jobs and their pods to be deleted" in rig.status().message
