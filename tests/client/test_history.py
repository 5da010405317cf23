import pytest

from dagrun.client.attempts import Attempt
from dagrun.client.history import AttemptHistory
from tests.client.builders import row, run
from tests.client.test_logs import START, pod

TIMES = {"queued_at": 1, "admitted_at": 2, "started_at": 3}


def history(*failures, dropped=0):
    events = [
        {"seq": 1, "time": 4, "type": "NodeRetried", "nodes": ["a"], "attempt": attempt, "reason": reason}
        for attempt, reason in failures
    ]
    return AttemptHistory(run(events=events, state={"eventCount": len(events) + dropped}).status)


@pytest.mark.parametrize(
    ("reason", "failures", "phase"),
    [
        (None, [], "Succeeded"),
        ("Cancelled", [], "Cancelled"),
        ("FailFast", [], "Cancelled"),
        ("Timeout", [], "Cancelled"),
        ("Timeout", [(1, "Timeout")], "Failed"),
        ("Disrupted", [], "Failed"),
    ],
)
def test_an_earlier_attempt_has_the_operator_s_verdict(reason, failures, phase):
    node = row("a", attempt=1, earlier_attempts=[{"attempt": 1, "reason": reason, "finished_at": 4, **TIMES}])
    assert [each.phase for each in history(*failures).every(node)] == [phase]


def test_an_attempt_that_failed_before_its_node_was_cancelled_stays_failed_and_keeps_its_end():
    node = row("a", "Cancelled", attempt=1, reason="Cancelled", finished_at=99, **TIMES)
    (record,) = history((1, "Error")).every(node)
    assert (record.phase, record.finished_at) == ("Failed", 4)


def test_an_attempt_that_the_status_has_forgotten_is_not_said_to_have_succeeded():
    node = row("a", "Succeeded", attempt=2, finished_at=4, **TIMES)
    assert [each.phase for each in history(dropped=5).every(node)] == [None, "Succeeded"]


def test_a_node_that_queues_again_lends_its_phase_to_no_earlier_attempt():
    node = row("a", "Queued", attempt=1, queued_at=9)
    assert [each.phase for each in history((1, "Error")).every(node)] == ["Failed"]


@pytest.mark.parametrize(
    ("exit_code", "part", "fields", "phase"),
    [
        (0, "status", {}, "Succeeded"),
        (1, "status", {}, "Failed"),
        (0, "status", {"reason": "DeadlineExceeded"}, None),
        (0, "status", {"conditions": [{"type": "DisruptionTarget", "status": "True"}]}, None),
        (0, "metadata", {"deletionTimestamp": START["startedAt"]}, None),
        (0, "spec", {"activeDeadlineSeconds": 1}, None),
    ],
)
def test_the_pod_tells_how_a_forgotten_attempt_ended_unless_it_was_stopped(exit_code, part, fields, phase):
    found = pod(state={"terminated": START | {"exitCode": exit_code}})
    found[part] = found.get(part, {}) | fields
    assert [each.phase for each in history().every(row("a", attempt=1), [Attempt.parse(found)])] == [phase]
