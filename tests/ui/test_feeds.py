import asyncio

import pytest

from dagrun.client.liveness import Liveness, OperatorState
from dagrun.client.queue import Queue, Quota
from dagrun.ui import shapes
from dagrun.ui.changes import Changes, Table
from dagrun.ui.feeds import batches
from tests.client.builders import graph, row, run, take, view


def table(**phases):
    return Table([{"name": name, "phase": phase} for name, phase in phases.items()])


def test_only_what_changed_is_sent_again():
    changes = Changes()
    first = changes.of({"outage": None, "nodes": table(a=1, b=1)})
    assert first == {
        "values": {"outage": None},
        "tables": {"nodes": {"rows": table(a=1, b=1).rows, "names": ["a", "b"]}},
    }
    assert changes.of({"outage": None, "nodes": table(a=1, b=1)}) == {}
    assert changes.of({"outage": None, "nodes": table(a=1, b=2)}) == {"tables": {"nodes": {"rows": table(b=2).rows}}}
    assert changes.of({"outage": None, "nodes": table(b=2)}) == {"tables": {"nodes": {"rows": [], "names": ["b"]}}}


def test_a_flood_is_cut_to_its_latest_items():
    async def flood():
        for number in range(1000):
            yield number

    assert [each for batch in take(batches(flood(), keep=3, tick=None)) for each in batch] == [997, 998, 999]


def test_what_ends_a_source_reaches_the_reader_after_its_items():
    async def broken():
        yield "last"
        raise LookupError

    async def read():
        stream = batches(broken(), keep=1, tick=None)
        assert await anext(stream) == ["last"]
        await anext(stream)

    with pytest.raises(LookupError):
        asyncio.run(read())


def test_a_reader_that_leaves_closes_the_source():
    closed = []

    async def endless():
        try:
            yield "first"
            await asyncio.Event().wait()
        finally:
            closed.append(True)

    async def read():
        stream = batches(endless(), keep=1, tick=None)
        await anext(stream)
        await stream.aclose()
        return list(closed)

    assert asyncio.run(read()) == [True]


def test_a_run_that_no_operator_has_seen_shows_its_declared_nodes_and_says_so():
    state = shapes.run_state(view(shape=graph(a="", b="a"), observedGeneration=-1, phase=None), now=0)
    why = "no operator has seen this run yet"
    assert [(each["name"], each["wave"], each["why"]) for each in state["nodes"].rows] == [("a", 0, why), ("b", 1, why)]


def test_an_attempt_whose_pod_is_gone_is_still_listed_with_how_it_failed():
    event = {"seq": 1, "time": 1, "type": "NodeRetried", "nodes": ["a"], "attempt": 1, "reason": "Disrupted"}
    node = row("a", "Running", attempt=2, queued_at=2, admitted_at=2)
    attempts = shapes.node_details(view(node, events=[event]), node, [])["attempts"]
    assert attempts == [{"number": 1, "phase": "Failed", "reason": "Disrupted"}, {"number": 2, "phase": "Running"}]


@pytest.mark.parametrize(("used", "hard", "share"), [("500m", 2, 0.25), (3, 2, 1), (0, 0, 1), (0, "lots", None)])
def test_a_cap_s_gauge_takes_any_quota(used, hard, share):
    quota = Quota.parse({"metadata": {"name": "q"}, "spec": {"hard": {"x": hard}}, "status": {"used": {"x": used}}})
    assert shapes.queue_state(Queue([quota], [], []))["quotas"][0]["caps"][0].get("share") == share


def test_the_list_calls_only_what_an_operator_wrote_last_recorded():
    absent = Liveness(OperatorState.ABSENT, since=1)
    assert shapes.run_summary(run(message="running a"), absent)["why"].endswith("; last recorded: running a")
    assert shapes.run_summary(run(observedGeneration=-1), absent)["why"] == "no operator has seen this run yet"


def test_a_fan_out_s_panel_has_no_attempt_and_a_result_only_if_an_item_wrote_one():
    failed, mixed = (row("f", "Failed", items=2, attempt=1, result=result) for result in ([None, None], [None, 1]))
    assert shapes.node_details(view(failed), failed, []) == {"attempts": []}
    assert "result" in shapes.node_details(view(mixed), mixed, [])
    assert "attempt" not in shapes.run_state(view(failed), now=0)["nodes"].rows[0]
