from collections import Counter

from dagrun.api.status import RunStatus
from dagrun.client.history import AttemptHistory
from dagrun.ui.timeline import Timeline, summed
from tests.client.builders import graph, row

DIAMOND = graph(root="", quick="root", slow="root", join="quick slow")


def timeline(rows, shape):
    return Timeline(rows, shape, 10, AttemptHistory(RunStatus()))


def times(queued, admitted, started, finished):
    return {"queued_at": queued, "admitted_at": admitted, "started_at": started, "finished_at": finished}


def failed(attempt, *moments):
    return {"attempt": attempt, "reason": "Error", **times(*moments)}


def seconds(marks, end):
    """Returns the sum of each stage."""
    sums = Counter()
    for mark, until in zip(marks, [*(each.at for each in marks[1:]), end], strict=True):
        sums[mark.stage] += until - mark.at
    return +sums


def whole_run(rows, shape, end):
    found = timeline(rows, shape)
    return seconds(summed(found.path_stages(found.critical_path(end))), end)


def done(name, at, **fields):
    return row(name, "Succeeded", finished_at=at, **fields)


def test_a_node_is_ready_when_its_last_dependency_has_ended():
    found = timeline([done("root", 12), done("quick", 13), row("slow", "Running"), row("join")], DIAMOND)
    assert found.ready_at == {"root": 10, "quick": 12, "slow": 12}


def test_the_critical_path_goes_through_the_dependency_that_ended_last_even_if_it_only_queued():
    rows = [done("root", 12), done("quick", 20, started_at=12), done("slow", 30, started_at=29), done("join", 31)]
    assert timeline(rows, DIAMOND).critical_path(now=99) == ["root", "slow", "join"]


def test_the_critical_path_of_a_live_run_ends_at_what_is_under_way():
    rows = [done("root", 12), done("quick", 20), row("slow", "Queued"), row("join")]
    assert timeline(rows, DIAMOND).critical_path(now=25) == ["root", "slow"]


def test_a_fan_out_is_on_the_critical_path_as_its_last_item():
    rows = [done("each", 18, items=2), done("each[0]", 18), done("each[1]", 15), done("sum", 19)]
    assert timeline(rows, graph(each="", sum="each")).critical_path(now=99) == ["each[0]", "sum"]


def test_a_skip_that_waited_for_a_quiet_run_is_not_what_made_it_long():
    rows = [row("bad", "Failed", finished_at=11), row("after", "Skipped", finished_at=51), done("long", 50)]
    assert timeline(rows, graph(bad="", after="bad", long="")).critical_path(now=99) == ["long"]


def test_the_queueing_of_an_earlier_attempt_is_on_the_timeline():
    node = row("a", "Succeeded", attempt=2, earlier_attempts=[failed(1, 10, 62, 63, 65)], **times(66, 66, 67, 70))
    stages = timeline([node], graph(a="")).stages["a"]
    assert seconds(stages, 70) == {"queued": 52, "starting": 2, "running": 5, "backoff": 1}
    assert [each.outcome for each in stages if each.stage == "running"] == ["Failed", "Succeeded"]


def test_attempts_whose_times_are_not_kept_are_not_counted_as_a_wait():
    node = row("a", "Succeeded", attempt=9, earlier_attempts=[failed(1, 10, 10, 10, 11)], **times(50, 50, 50, 51))
    assert whole_run([node], graph(a=""), 51) == {"running": 2, "unrecorded": 39}


def test_a_node_that_is_held_after_its_backoff_does_not_go_on_running():
    node = row("a", "Pending", attempt=1, earlier_attempts=[failed(1, 10, 11, 12, 13)], **times(10, 11, 12, None))
    assert whole_run([node], graph(a=""), 99) == {"queued": 1, "starting": 1, "running": 1, "backoff": 86}


def test_the_time_that_an_item_waited_for_the_other_items_has_their_stages():
    items = [
        row("f[0]", "Succeeded", attempt=1, **times(10, 62, 63, 70)),
        row("f[1]", "Succeeded", attempt=1, **times(70, 70, 71, 80)),
    ]
    rows, expected = [done("f", 80, items=2), *items], {"queued": 52, "starting": 2, "running": 16}
    assert whole_run(rows, graph(f=""), 80) == seconds(timeline(rows, graph(f="")).stages["f"], 80) == expected


def test_the_stages_add_up_to_the_run_s_time_across_a_retry_a_skip_and_a_slow_end():
    rows = [
        row("a", "Succeeded", attempt=2, earlier_attempts=[failed(1, 10, 10, 11, 12)], **times(40, 40, 41, 42)),
        row("skipped", "Skipped", finished_at=43),
        row("z", "Cancelled", attempt=2, earlier_attempts=[failed(1, 12, 12, 13, 14)], **times(43, 45, 46, 50)),
    ]
    found = whole_run(rows, graph(a="", skipped="a", z="skipped"), 80)
    assert found == {"queued": 2, "starting": 3, "running": 6, "backoff": 28, "held": 31}
    assert found.total() == 70
