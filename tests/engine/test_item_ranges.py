"""Items that never had an attempt are held as ranges, and behave as if each stood alone."""

import pytest

from dagrun.api.phases import NodeReason
from dagrun.api.rows import Rows
from dagrun.engine.facts import Ending
from tests.engine.rig import Rig, needs, node

FAILURE = Ending(NodeReason.ERROR, "exit code 1", 1)
FAN = node("fan", forEach=10_000)


def held(rig, run="run"):
    return len(rig.table(run).declared["fan"].items)


def test_queued_items_are_one_object_with_a_row_and_a_ticket_each_also_after_a_restart():
    rig = Rig(nodes=2)
    rig.apply(FAN)
    before = list(rig.snapshot().rows)
    rig.restart()
    queued = [row for row in rig.snapshot().rows if row.phase == "Queued"]
    assert (held(rig), rig.status().counts.queued, queued) == (3, 9998, before[3:])
    assert [row.ticket - queued[0].ticket for row in queued] == list(range(9998))
    assert (queued[-1].name, len(Rows.of(before).ranges)) == ("fan[9999]", 4)


def test_a_later_run_waits_behind_every_item():
    rig = Rig(nodes=1)
    rig.apply(node("fan", forEach=3))
    rig.apply(node("late"), run="late")
    for index in range(3):
        rig.end(f"fan[{index}]")
    assert rig.launched == ["fan[0]", "fan[1]", "fan[2]", "late"]


def test_a_message_for_one_item_reaches_it_alone_and_every_item_keeps_its_place():
    rig = Rig(nodes=1)
    rig.apply(FAN)
    tickets = [row.ticket for row in rig.snapshot().rows]
    rig.apply(FAN, requests=[{"id": "1", "action": "Send", "nodes": ["fan[5000]"], "message": "hi"}])
    rows = list(rig.snapshot().rows)
    assert ([row.name for row in rows if row.inbox], [row.ticket for row in rows]) == (["fan[5000]"], tickets)
    assert held(rig) == 4


def test_a_cancel_and_a_retry_take_a_range_as_a_whole():
    rig = Rig(nodes=1)
    rig.apply(FAN)
    rig.apply(FAN, cancel=True)
    rig.end("fan[0]", FAILURE)
    assert (rig.status().phase, rig.status().counts.cancelled, held(rig)) == ("Cancelled", 10_001, 2)
    rig.apply(FAN, requests=[{"id": "1", "action": "Retry"}])
    assert rig.status().requests[0].message == "running fan[0], fan[1], fan[2] and 9997 more again"
    assert (rig.status().counts.queued, held(rig), rig.row("fan[0]").attempt) == (9999, 2, 2)


def test_max_parallel_lets_items_out_of_the_range_one_by_one():
    rig = Rig()
    rig.apply(FAN | {"maxParallel": 2})
    rig.end("fan[1]")
    assert (rig.launched, held(rig)) == (["fan[0]", "fan[1]", "fan[2]"], 4)
    assert rig.row("fan[7]").wait_reason == "FanOutMaxParallel"


def test_a_condition_on_items_splits_the_range_where_it_changes():
    rig = Rig(nodes=1)
    rig.apply(FAN | {"condition": "index >= 9000"})
    counts = rig.status().counts
    assert (counts.skipped, counts.queued, rig.launched) == (9000, 999, ["fan[9000]"])
    assert held(rig) < 200


def test_items_that_no_quota_would_admit_each_fail_with_an_event():
    rig = Rig(cpu=1)
    rig.apply(FAN | needs(cpu=2))
    status = rig.status()
    assert (status.counts.failed, status.state.event_count, held(rig)) == (10_001, 10_002, 1)
    assert (status.events[-2].nodes, status.primary_failure.node) == (["fan[9999]"], "fan[0]")


def test_without_a_cap_items_stay_in_their_range_until_the_jobs_ahead_of_them_are_created():
    rig = Rig()
    rig.creates_jobs = False
    rig.apply(FAN)
    rig.apply(node("small"), run="small")
    assert (rig.status().counts.starting, rig.row("small", "small").phase) == (500, "Starting")
    assert rig.row("fan[500]").wait_reason == "Ready"


@pytest.mark.parametrize("size", [1, 7, 250])
def test_pages_cut_ranges_and_give_the_same_rows(size):
    rig = Rig(nodes=2)
    rig.apply(node("a"), node("fan", forEach=600), node("z"))
    rows = rig.snapshot().rows
    pages = [list(page) for page in rows.pages(size)]
    assert [row for page in pages for row in page] == list(rows)
    assert {len(page) for page in pages[:-1]} == {size}
