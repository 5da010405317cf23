import json
import random

import pytest

from dagrun.api.base import stored_size
from dagrun.api.phases import NodeReason
from dagrun.api.status import NodeStatus
from dagrun.definition.results import result_fields, result_of
from dagrun.engine.facts import Ending
from dagrun.kube.owner import Owner
from dagrun.kube.storage import page_blobs
from tests.engine.rig import Rig, node


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("", None),
        ("7\n", 7),
        ('{"a": [1.0, 123456789012345678901234567890]}', {"a": [1.0, 123456789012345678901234567890]}),
        ("two\nlines\n\n", "two\nlines\n"),
        ("NaN", "NaN"),
        ("1e999", "1e999"),
        ('"\\ud800"', '"\\ud800"'),
        ("[" * 2000 + "]" * 2000, "[" * 2000 + "]" * 2000),
    ],
)
def test_a_result_is_json_if_it_can_be_stored_and_otherwise_text(text, value):
    assert repr(result_of(NodeStatus(name="a", **result_fields(text)))) == repr(value)


def test_the_oldest_node_events_are_dropped_first():
    rig = Rig(nodes=1)
    rig.apply(*(node(f"n{index}") for index in range(150)))
    events = rig.status().events
    assert len(events) == 100
    assert [event.type for event in events[:3]] == ["RunStarted", "WaveStarted", "NodeQueued"]
    assert (events[2].nodes, events[-1].seq) == (["n52"], 151)


def test_past_250_nodes_the_failed_and_the_active_come_first():
    rig = Rig()
    rig.apply(node("root"), *(node(f"n{index}", "root") for index in range(300)), node("bad"))
    rig.end("bad", Ending(NodeReason.ERROR, "exit code 1", 1))
    status = rig.status()
    assert (len(status.nodes), status.nodes_truncated, status.counts.total) == (250, True, 302)
    assert [row.name for row in status.nodes[:2]] == ["bad", "root"]


def test_short_results_stay_whole_beside_long_ones_and_all_survive_a_restart():
    names = [f"n{index}" for index in range(60)]
    rig = Rig()
    rig.apply(*map(node, names))
    for name in names:
        rig.end(name, result="short" if name == "n0" else "x" * 4000)
    rig.restart()
    short, long = rig.status().nodes[:2]
    assert (short.result, short.result_truncated, long.result_truncated) == ("short", None, True)
    assert rig.row("n1").result == "x" * 4000


def test_a_status_shrinks_to_the_room_that_the_spec_leaves():
    rig = Rig(nodes=1)
    rig.apply(*(node(f"{index}{'<' * 250}") for index in range(150)))
    status = rig.snapshot(room=5_000).status
    assert stored_size(status.dump()) < 15_000
    assert status.events[0].type == "RunStarted"


def test_the_largest_run_fits():
    """The longest names, results and messages, in text that neither compresses nor stays short in JSON."""
    noise = random.Random(0)

    def text(length):
        return "".join(noise.choices("<>&abcdefghijklmnopqrstuvwxyz0123456789", k=length))

    fan = "\U0001f680" * 247
    rig = Rig(nodes=300)
    rig.apply(node(fan, forEach=10_000, retries=1, retryPolicy={"delay": 0}))
    for index in range(300):
        rig.end(f"{fan}[{index}]", Ending(NodeReason.ERROR, text(3000), 1, text(4095)))
    taken = rig.snapshot()
    stored = json.dumps(taken.status.dump(), ensure_ascii=False).translate({ord(each): "\\u00xx" for each in "<>&"})
    assert len(stored.encode()) < 1_000_000
    pages = page_blobs(Owner("ns", "run", "uid"), list(taken.rows))
    assert max(len(page.content) for page in pages) * 4 / 3 < 1_000_000
    assert sum(len(json.loads(page.content)) for page in pages) == 10_001


def test_a_row_keeps_the_times_of_its_first_and_its_latest_attempts():
    rig = Rig()
    rig.apply({"name": "a", "retries": 11, "retryPolicy": {"delay": 1, "factor": 1}})
    for _ in range(12):
        rig.end("a", Ending(NodeReason.ERROR, "exit code 1", 1))
        rig.wait(1)
    rig.apply(
        {"name": "a", "retries": 11, "retryPolicy": {"delay": 1, "factor": 1}},
        requests=[{"id": "1", "action": "Retry"}],
    )
    rig.restart()
    earlier = rig.row("a").earlier_attempts
    assert [each.attempt for each in earlier] == [1, *range(6, 13)]
    assert [each.finished_at - earlier[0].queued_at for each in earlier] == [0, *range(5, 12)]
    assert {each.reason for each in earlier} == {"Error"}


def test_a_runs_message_counts_a_fan_out_as_its_items():
    rig = Rig()
    rig.apply(node("a", forEach=3, allowFailure=True))
    for index in range(3):
        rig.end(f"a[{index}]", Ending(NodeReason.ERROR, "exit code 1", 1) if index else None)
    assert rig.status().message == "1 node succeeded, 2 failed as allowed"


def test_a_cancel_during_a_backoff_keeps_the_times_of_the_failed_attempt():
    rig = Rig()
    rig.apply(flaky := {"name": "a", "retries": 1, "retryPolicy": {"delay": 60}})
    rig.end("a", Ending(NodeReason.ERROR, "exit code 1", 1))
    rig.wait(10)
    rig.apply(flaky, cancel=True)
    (failed,) = rig.row("a").earlier_attempts
    assert (failed.reason, rig.row("a").finished_at - failed.finished_at) == ("Error", 10)
