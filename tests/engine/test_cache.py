from dagrun.api.helper import IN_LOG, report_line
from dagrun.api.rows import Rows
from dagrun.api.status import CacheStatus
from dagrun.definition.reports import Reported
from dagrun.engine.effects import Launch, LookUp, ReadReport, SaveOutcome
from dagrun.engine.facts import CacheAnswer, Ending, Report
from dagrun.kube import storage
from dagrun.kube.owner import Owner
from tests.engine.rig import Rig, node


def take(rig, kind):
    found = [each for each in rig.effects if isinstance(each, kind)]
    rig.effects = [each for each in rig.effects if not isinstance(each, kind)]
    return found


def answer(rig, outcome=None):
    asked = take(rig, LookUp)
    for each in asked:
        rig.scheduler.looked_up(each, CacheAnswer(CacheStatus(key="key"), outcome))
    rig.settle()
    return [each.attempt.node for each in asked]


def test_a_hit_needs_no_slot_and_is_stored_before_the_next_job():
    rig = Rig(nodes=1)
    rig.apply(node("busy"), node("a", cache=True), node("b", "a", inputs={"X": "[result, nodes.a.exitCode]"}))
    answer(rig, {"result": 5})
    assert (rig.row("a").phase, rig.row("a").reason, rig.row("a").attempt) == ("Succeeded", "Cached", None)
    rig.end("busy")
    assert rig.inputs("b") == {"X": "[5,0]"}
    assert [each.write_barrier for each in take(rig, Launch)] == [0, 1]


def test_equal_nodes_wait_until_the_outcome_is_saved_or_the_attempt_has_failed():
    rig = Rig()
    rig.apply(node("a", cache=True), node("b", cache=True), node("c", cache=True))
    answer(rig)
    assert (rig.launched, rig.why("b")) == (["a"], "waits for the outcome of a, which does the same work")
    rig.end("a", Ending("Error", "exit code 1", 1))
    assert answer(rig) == ["b", "c"]
    rig.end("b", result="7")
    [save] = take(rig, SaveOutcome)
    assert (save.row.result, answer(rig)) == (7, [])
    rig.scheduler.saved(save)
    rig.settle()
    answer(rig, {"result": 7})
    assert (rig.launched, rig.row("c").reason) == (["a", "b"], "Cached")


def test_a_queued_node_looks_again_if_an_equal_one_has_succeeded_meanwhile():
    rig = Rig(nodes=1)
    rig.apply(node("a", cache=True), node("b", cache=True), node("other"))
    answer(rig)
    rig.end("other")
    rig.end("a")
    rig.scheduler.saved(*take(rig, SaveOutcome))
    rig.settle()
    assert (rig.launched, answer(rig, {})) == (["other", "a"], ["b"])


def test_a_large_fan_out_looks_a_few_items_at_a_time_and_not_while_suspended():
    rig, items = Rig(), node("items", forEach=1000, cache=True)
    rig.apply(items, suspend=True)
    assert answer(rig) == []
    rig.apply(items)
    assert len(rig.table()["items"].items) == 33
    while answer(rig, {"result": 1}):
        assert len([each for each in rig.effects if isinstance(each, LookUp)]) <= 32
    assert (rig.status().phase, rig.launched) == ("Succeeded", [])


def test_a_helpers_error_fails_only_a_node_whose_container_has_succeeded():
    rig, line = Rig(), report_line({"error": {"reason": "OutputMissing", "message": "no file"}})
    rig.apply(node("a"), node("b"))
    rig.end("a", Ending(exit_code=0, report=Report("helper", line)))
    rig.end("b", Ending("Error", "exit code 2", 2, report=Report("helper", line)))
    assert [(rig.row(name).reason, rig.row(name).message) for name in "ab"] == [
        ("OutputMissing", "no file"),
        ("Error", "exit code 2"),
    ]


def test_the_values_of_a_run_are_limited_and_each_fits_in_its_pages():
    rig = Rig()
    rig.apply(node("items", forEach=33))
    for number in range(33):
        rig.end(f"items[{number}]", Ending(exit_code=0, report=Report("helper", IN_LOG)))
        [read] = take(rig, ReadReport)
        rig.scheduler.add_report(read.attempt, Reported({"result": f"{number:2}" + "é" * (2**20 - 2)}))
        rig.settle()
    assert [row.reason for row in rig.snapshot().rows][-2:] == [None, "ResultTooLarge"]
    rows = Rows(rig.snapshot().rows.ranges[:3])
    blobs = [blob for part in rows.pages(250) for blob in storage.page_blobs(Owner("ns", "run", "uid"), list(part))]
    joiner = storage.PageJoiner()
    assert max(len(each.packed()) for each in blobs) < 10**6
    assert [row for it in blobs for row in joiner.rows(it.name, storage.parse_page(it.name, it.packed()))] == list(rows)
