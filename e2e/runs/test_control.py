"""suspend, cancel and requests steer a run, and every request gets its answer."""

import pytest

from e2e.harness import held, node, quota, run
from e2e.harness.status import Run
from e2e.harness.steering import (
    NEVER_PULLED,
    ask,
    catch_up,
    conditions,
    failing,
    outcomes,
    seconds,
    skipped,
    stubborn,
    tries,
    verdicts,
)

SAY_MESSAGE = 'printf "[%s]" "$DAGRUN_MESSAGE"'


@pytest.mark.any_kubelet
@pytest.mark.core
def test_a_suspended_run_lets_residents_finish_admits_nothing_and_blocks_nobody(ns):
    ns.apply(quota(1), run("r", held("a"), node("queued"), node("after", "a")))
    ns.wait_node("r", "queued", "Queued")
    ns.patch("dagrun", "r", suspend=True)
    assert ns.wait_run("r").phase == "Suspended"
    ns.apply(run("other", node("a")))

    ns.release("r", "a")
    ns.succeeded("other")
    paused = ns.wait_node("r", "a", "Succeeded")
    assert (paused.phase, paused.phases["queued"], paused.phases["after"]) == ("Suspended", "Pending", "Pending")
    assert "suspended" in paused.status["message"]
    assert ns.observer.order() == ["r/a", "other/a"]

    ns.patch("dagrun", "r", suspend=False)
    ns.succeeded("r")
    assert ns.observer.order("r") == ["a", "queued", "after"]


@pytest.mark.any_kubelet
def test_suspended_time_does_not_count_against_the_runs_timeout(ns):
    ns.apply(quota(1, suspend=True), run("r", node("a"), timeout="3s", suspend=True))
    ns.wait_run("r")
    ns.apply(run("clock", node("a"), timeout="4s"))
    ns.finished("clock")
    assert ns.wait_run("r").phase == "Suspended"

    ns.patch("dagrun", "r", suspend=False)
    done = ns.finished("r")
    assert (done.status["reason"], len(done.events("NodeQueued"))) == ("Timeout", 1)


@pytest.mark.core
def test_a_cancelled_run_ends_when_its_containers_have_stopped_and_spares_only_always_nodes(ns):
    nodes = [
        held("polite"),
        stubborn("stubborn"),
        node("starting", **NEVER_PULLED),
        failing("backing-off", retries=1, retryPolicy={"delay": "4m"}),
        node("next", "polite"),
        node("rollback", "polite", trigger="AnyFailed"),
        node("clean-up", "next", trigger="Always"),
    ]
    ns.apply(run("r", *nodes))
    ns.wait_run("r", lambda seen: (seen.status["counts"]["running"], seen.phases["backing-off"]) == (2, "Backoff"))
    ns.patch("dagrun", "r", cancel=True)
    stopping = ns.wait_node("r", "clean-up", "Succeeded")
    assert "Finished" not in conditions(stopping)
    assert "stubborn" in stopping.status["message"]

    ns.release("r", "stubborn")
    done = ns.finished("r")
    assert (done.phase, conditions(done)) == ("Cancelled", {"Accepted", "Finished", "Stalled"})
    assert done.phases == {each["name"]: "Cancelled" for each in nodes} | {"clean-up": "Succeeded"}
    attempts = ns.observer.attempts("r")
    assert [each.node for each in attempts[4:]] == ["clean-up"]
    assert all(each.stopped < int(done["metadata"]["resourceVersion"]) for each in attempts)


@pytest.mark.any_kubelet
def test_a_queued_run_that_is_cancelled_ends_with_no_job_and_an_ended_one_is_unchanged(ns):
    ns.apply(quota(1), run("holder", held("a")), run("r", node("a"), node("clean-up", "a", trigger="Always")))
    ns.wait_node("r", "a", "Queued")
    ns.patch("dagrun", "r", cancel=True)
    done = ns.finished("r")
    assert (done.phase, set(done.phases.values())) == ("Cancelled", {"Cancelled"})

    ns.release("holder", "a")
    before = ns.succeeded("holder")
    ns.patch("dagrun", "holder", cancel=True)
    after = ns.succeeded("holder")
    assert all(before.status[field] == after.status[field] for field in ("nodes", "events", "finishedAt"))
    assert ns.observer.order() == ["holder/a"]


@pytest.mark.any_kubelet
def test_a_cancelled_run_is_retried_only_once_cancel_is_unset(ns):
    ns.apply(run("r", node("kept"), held("stopped", "kept")))
    ns.wait_node("r", "stopped", "Running")
    ns.patch("dagrun", "r", cancel=True)
    ns.finished("r")
    assert ask(ns, "r", "Retry")[0] == "RunCancelled"
    ns.patch("dagrun", "r", cancel=False)
    assert ns.wait_run("r").phase == "Cancelled"

    assert ask(ns, "r", "Retry")[0] == "Accepted"
    ns.release("r", "stopped", attempt=2)
    ns.succeeded("r")
    assert tries(ns, "r") == {"kept": [1], "stopped": [1, 2]}


@pytest.mark.core
def test_a_retry_runs_only_real_failures_and_their_descendants_with_fresh_budgets(ns):
    item = '[ "$ITEM$DAGRUN_ATTEMPT" != 11 ]; echo "$ITEM.$DAGRUN_ATTEMPT" >$DAGRUN_RESULT'
    ns.apply(
        run(
            "r",
            failing("allowed", allowFailure=True),
            node("after-allowed", "allowed"),
            failing("real", times=3, retries=1, retryPolicy={"delay": "0s"}),
            node("after-real", "real"),
            node("each", forEach="2", inputs={"ITEM": "item"}, script=item),
        )
    )
    assert ns.finished("r").phase == "Failed"
    changes = ns.watch("dagruns").changes
    outcome, _ = ask(ns, "r", "Retry")
    done = ns.succeeded("r")

    assert (outcome, done.node("each")["result"], done.phases["allowed"]) == ("Accepted", [0.1, 1.2], "Failed")
    assert "primaryFailure" not in done.status
    assert tries(ns, "r") == {
        "allowed": [1],
        "after-allowed": [1],
        "real": [1, 2, 3, 4],
        "after-real": [1],
        "each[0]": [1],
        "each[1]": [1, 2],
    }
    # Or else `kubectl wait` would return on the old ending.
    answering = next(Run(each.item) for each in changes if Run(each.item).status["observedGeneration"] == 2)
    assert (list(verdicts(answering).values()), answering.phase) == (["Accepted"], "Running")
    assert "Finished" not in conditions(answering)
    assert [event["wave"] for event in done.events("WaveCompleted")].count(0) == 2
    assert ask(ns, "r", "Retry")[0] == "NodeNotRetryable"


def test_a_failed_node_is_revived_while_its_sibling_works_and_its_dependents_then_run(ns):
    ns.apply(run("r", failing("a", times=1), node("after", "a"), held("sibling")))
    waiting = ns.wait_node("r", "a", "Failed")
    assert waiting.phases["after"] == "Pending"

    assert ask(ns, "r", "Retry", "a")[0] == "Accepted"
    ns.wait_node("r", "after", "Succeeded")
    ns.release("r", "sibling")
    assert len(ns.succeeded("r").events("RunFinished")) == 1
    assert tries(ns, "r") == {"a": [1, 2], "after": [1], "sibling": [1]}


@pytest.mark.core
def test_a_message_reaches_the_next_attempt_only_and_revives_a_failed_node(ns):
    message = 'use "staging"; $(HOME) $$ `id`\nsecond line, ünïcode'
    asking = f'{SAY_MESSAGE}; [ -n "$DAGRUN_MESSAGE" ]'
    twice = f'{SAY_MESSAGE}; [ "$DAGRUN_ATTEMPT" = 2 ]'
    ns.apply(run("r", node("asks", script=asking), node("later", "asks", script=twice, retries=1), suspend=True))
    assert ask(ns, "r", "Send", "later", message="early")[0] == "Accepted"
    ns.patch("dagrun", "r", suspend=False)
    assert ns.finished("r").phases == {"asks": "Failed", "later": "Skipped"}

    assert ask(ns, "r", "Send", "asks", message=message)[0] == "Accepted"
    ns.succeeded("r")
    assert [ns.logs("r", "asks", attempt) for attempt in (1, 2)] == ["[]", f"[{message}]"]
    assert [ns.logs("r", "later", attempt) for attempt in (1, 2)] == ["[early]", "[]"]


@pytest.mark.any_kubelet
def test_each_refusal_names_its_reason_changes_nothing_and_is_shown_while_its_request_stays(ns):
    nodes = [node("good"), skipped("skipped"), node("bad", script="exit 1"), held("handler", "bad", trigger="Always")]
    ns.apply(run("r", *nodes))
    before = ns.wait_run("r", lambda seen: (seen.phases["good"], seen.phases["handler"]) == ("Succeeded", "Running"))
    refusals = [
        ("RunStillActive", "Retry", None),
        ("NodeNotFound", "Retry", ["bad", "absent"]),
        ("NodeNotRetryable", "Retry", ["good"]),
        ("NodeNotRetryable", "Retry", ["handler"]),
        ("DescendantActive", "Retry", ["bad"]),
        ("NodeNotFound", "Send", ["absent"]),
        ("DescendantActive", "Send", ["bad"]),
        ("NodeNotContinuable", "Send", ["good"]),
        ("NodeNotContinuable", "Send", ["skipped"]),
        ("NodeNotContinuable", "Send", ["handler"]),
    ]
    requests = [
        {"id": f"q{index}", "action": action}
        | ({"nodes": names} if names else {})
        | ({"message": "hello"} if action == "Send" else {})
        for index, (_, action, names) in enumerate(refusals)
    ]
    ns.patch("dagrun", "r", requests=requests)
    answered = ns.wait_run("r")
    assert list(verdicts(answered).values()) == [reason for reason, _, _ in refusals]
    assert all(answer["message"] for answer in answered.status["requests"])
    assert answered.phases == before.phases

    # Once the handler has ended, the kept request would be accepted, if it were handled again.
    ns.release("r", "handler")
    ns.finished("r")
    ns.patch("dagrun", "r", requests=[requests[4]])
    assert verdicts(ns.wait_run("r")) == {"q4": "DescendantActive"}
    catch_up(ns)
    assert tries(ns, "r") == {"good": [1], "bad": [1], "handler": [1]}


@pytest.mark.any_kubelet
def test_requests_are_handled_in_order_and_a_malformed_one_harms_nothing(ns):
    ns.apply(run("r", node("a", script="exit 1")))
    ns.finished("r")
    requests = [
        {"id": "z", "action": "Retry"},
        {"id": "y", "action": "Retry"},
        {"id": "x", "action": "Send", "nodes": ["a", "b"], "message": "two nodes"},
    ]
    ns.patch("dagrun", "r", requests=requests)
    done = ns.finished("r")
    assert verdicts(done) == {"z": "Accepted", "y": "RunStillActive", "x": "InvalidRequest"}
    assert (outcomes(done), tries(ns, "r")) == ({"a": "Failed/Error"}, {"a": [1, 2]})

    for bad in ([requests[0]] * 2, [{"id": f"q{index}", "action": "Retry"} for index in range(51)]):
        with pytest.raises(AssertionError, match=r"spec\.requests"):
            ns.patch("dagrun", "r", requests=bad)


@pytest.mark.any_kubelet
def test_a_retry_gives_a_run_that_timed_out_its_whole_time_again(ns):
    ns.apply(quota(1, suspend=True), run("r", node("a"), timeout="3s"))
    assert ns.finished("r").status["reason"] == "Timeout"
    assert ask(ns, "r", "Retry")[0] == "Accepted"
    done = ns.finished("r")
    (retried,), (_, finished) = done.events("NodeRetried"), done.events("RunFinished")
    assert (done.status["reason"], seconds(finished["time"]) - seconds(retried["time"]) > 2.9) == ("Timeout", True)
