"""Attempts end, are tried again within their budgets, and every wait and failure shows its cause."""

from itertools import pairwise

import pytest

from e2e.harness import HOLD, IMAGE, held, node, quota, run
from e2e.harness.steering import (
    NEVER_PULLED,
    catch_up,
    conditions,
    core,
    evict,
    failing,
    outcomes,
    seconds,
    skipped,
    stubborn,
    tries,
    wait_cause,
)

AT_ONCE = {"delay": "0s"}


@pytest.mark.core
def test_retries_back_off_and_stop_at_success_at_their_limit_or_at_an_unlisted_exit_code(ns):
    ns.apply(
        run(
            "r",
            failing("flaky", times=1, code=75, retries=5, retryPolicy={"exitCodes": [75]}),
            failing("hopeless", code=3, retries=3, retryPolicy={"delay": "500ms", "factor": 4, "maxDelay": "3s"}),
            failing("unlisted", code=2, retries=5, retryPolicy={"exitCodes": [75]}),
        )
    )
    done = ns.finished("r")
    assert outcomes(done) == {"flaky": "Succeeded", "hopeless": "Failed/Error", "unlisted": "Failed/Error"}
    assert tries(ns, "r") == {"flaky": [1, 2], "hopeless": [1, 2, 3, 4], "unlisted": [1]}
    failure = done.status["primaryFailure"]
    assert (failure["node"], "exit code 3" in failure["message"], "attempt 4" in failure["message"]) == (
        "hopeless",
        True,
        True,
    )
    assert len(done.events("NodeRetried")) == 4

    attempts = ns.observer.attempts("r", "hopeless")
    for (earlier, later), delay in zip(pairwise(attempts), (0.5, 2, 3), strict=True):
        assert earlier.stopped < later.created
        exited_at = earlier.pods[0]["status"]["containerStatuses"][0]["state"]["terminated"]["finishedAt"]
        assert seconds(later.job["metadata"]["creationTimestamp"]) - seconds(exited_at) >= int(delay)


def test_a_node_that_backs_off_says_why_and_leaves_its_slot_to_others(ns):
    ns.apply(quota(1), run("r", failing("a", code=7, retries=1, retryPolicy={"delay": "4m"}), node("b")))
    waiting = ns.wait_node("r", "b", "Succeeded")
    row = waiting.node("a")
    assert (waiting.phase, row["phase"], row["reason"]) == ("Running", "Backoff", "Error")
    assert "exit code 7" in row["message"]
    assert seconds(row["retryAt"]) - seconds(row["finishedAt"]) >= 239
    assert "retries at" in waiting.status["message"]


@pytest.mark.core
def test_a_timeout_stops_the_attempt_keeps_its_log_and_spends_a_retry(ns):
    ns.apply(run("r", node("slow", script=f"echo working\n{HOLD}", timeout="2s", retries=1, retryPolicy=AT_ONCE)))
    done = ns.finished("r")
    assert outcomes(done) == {"slow": "Failed/Timeout"}
    assert "2s" in done.status["primaryFailure"]["message"]
    first, second = ns.observer.attempts("r")
    assert first.stopped < second.created
    assert [ns.logs("r", "slow", attempt) for attempt in (1, 2)] == ["working\n"] * 2


def test_time_spent_queued_or_pending_does_not_count_against_the_timeout(ns):
    gated = {"podTemplate": {"spec": {"schedulingGates": [{"name": "example.com/gate"}]}}}
    # The second run is the clock: it starts later, and fails only when the timeout of these two has passed.
    ns.apply(
        quota(requests={"cpu": "10m"}),
        run(
            "r",
            node("pending", timeout="5s", resources={"requests": {"cpu": "10m"}}, **gated),
            node("queued", timeout="5s", resources={"requests": {"cpu": "10m"}}),
        ),
    )
    pod = ns.wait_pod("r", "pending", state=None)
    ns.apply(run("clock", node("a", resources={"requests": {"cpu": "10m"}}), timeout="6s"))
    assert ns.finished("clock").status["reason"] == "Timeout"
    assert ns.wait_run("r").phases == {"pending": "Starting", "queued": "Queued"}

    ns.kubectl("patch", "pod", pod["metadata"]["name"], "--type=merge", '--patch={"spec":{"schedulingGates":null}}')
    ns.succeeded("r")
    assert tries(ns, "r") == {"pending": [1], "queued": [1]}


def test_a_node_that_cannot_start_shows_the_cause_fails_at_its_start_timeout_and_frees_its_slot(ns):
    stuck = {
        "ErrImageNeverPull": node("image", **NEVER_PULLED),
        'secret "absent" not found': node("secret", envFrom=[{"secretRef": {"name": "absent"}}]),
        "node affinity/selector": node("place", podTemplate={"spec": {"nodeSelector": {"example.com/none": "x"}}}),
    }
    # The first run shows that the cause does not wait for the timeout.
    ns.apply(run("patient", *stuck.values(), node("invalid", image="Not A Name")))
    for cause, each in stuck.items():
        assert wait_cause(ns, "patient", each["name"], cause).phases[each["name"]] == "Starting"
    shown = ns.wait_node("patient", "invalid", "Failed")
    assert shown.node("invalid")["reason"] == "StartFailed"
    assert "InvalidImageName" in shown.node("invalid")["message"]
    assert any(cause in shown.status["message"] for cause in stuck)
    ns.kubectl("delete", "dagrun", "patient")

    hasty = [each | {"startTimeout": "10s"} for each in stuck.values()]
    ns.apply(quota(3), run("hasty", *hasty, node("next")))
    done = ns.finished("hasty")
    assert done.phases["next"] == "Succeeded"
    for cause, each in stuck.items():
        assert outcomes(done)[each["name"]] == "Failed/StartTimeout"
        assert cause in done.node(each["name"])["message"]
    ns.wait("dagquotas", "default", lambda seen: int(seen["status"]["used"]["nodes"]) == 0)
    assert ns.observer.peak("hasty") <= 3


@pytest.mark.any_kubelet
@pytest.mark.parametrize("limited", ["pods", "count/jobs.batch"])
def test_a_resource_quota_is_shown_and_waited_out_without_spending_a_retry(ns, limited):
    ns.apply(core("ResourceQuota", "tight", spec={"hard": {limited: 0}}))
    ns.wait("resourcequotas", "tight", lambda seen: seen["status"]["used"])
    ns.apply(run("r", node("a"), node("hasty", startTimeout="5s", allowFailure=True)))
    assert wait_cause(ns, "r", "a", "exceeded quota: tight").phases["a"] == "Starting"
    hasty = ns.wait_node("r", "hasty", "Failed").node("hasty")
    assert (hasty["reason"], "exceeded quota: tight" in hasty["message"]) == ("StartTimeout", True)

    ns.kubectl("delete", "resourcequota", "tight")
    assert ns.succeeded("r").node("a")["attempt"] == 1
    assert [each.node for each in ns.observer.attempts("r") if each.pods] == ["a"]


@pytest.mark.any_kubelet
def test_a_missing_service_account_is_shown_and_waited_out_without_spending_a_retry(ns):
    ns.apply(run("r", node("a", serviceAccountName="robot")))
    assert wait_cause(ns, "r", "a", 'serviceaccount "robot" not found').phases["a"] == "Starting"
    ns.apply(core("ServiceAccount", "robot"))
    assert "robot" not in ns.succeeded("r").node("a").get("message", "")
    assert tries(ns, "r") == {"a": [1]}


@pytest.mark.core
def test_an_eviction_an_exit_code_and_a_lack_of_memory_have_three_reasons_and_two_budgets(ns):
    hungry = {"script": "x=x; while :; do x=$x$x; done", "resources": {"limits": {"memory": "32Mi"}}}
    nodes = [
        held("evicted", retries=5, retryPolicy={"disruptions": 1}),
        held("unrepeatable", retries=5, retryPolicy={"disruptions": 0}),
        held("both", retries=1, retryPolicy={"disruptions": 1}),
        failing("exits"),
        node("hungry", **hungry),
    ]
    ns.apply(run("r", *nodes))
    for name in ("evicted", "unrepeatable", "both"):
        evict(ns, ns.wait_pod("r", name, 1))
    evict(ns, ns.wait_pod("r", "evicted", 2))
    ns.release("r", "both", exit_code=1, attempt=2)
    ns.release("r", "both", attempt=3)

    done = ns.finished("r")
    assert outcomes(done) == {
        "evicted": "Failed/Disrupted",
        "unrepeatable": "Failed/Disrupted",
        "both": "Succeeded",
        "exits": "Failed/Error",
        "hungry": "Failed/OOMKilled",
    }
    assert "Eviction" in done.node("evicted")["message"]
    assert tries(ns, "r") == {"evicted": [1, 2], "unrepeatable": [1], "both": [1, 2, 3], "exits": [1], "hungry": [1]}


def test_a_pod_that_stays_terminating_still_times_out_and_the_status_says_that_it_holds_the_slot(ns):
    ns.apply(quota(1), run("r", stubborn("a", timeout="6s"), node("b")))
    pod = ns.wait_pod("r", "a")["metadata"]["name"]
    ns.kubectl("delete", "pod", pod, "--wait=false")

    stuck = ns.wait_run("r", lambda seen: seen.phases["a"] == "Failed" and pod in seen.status["message"])
    assert outcomes(stuck) == {"a": "Failed/Timeout", "b": "Queued"}
    catch_up(ns)
    assert ns.observer.order("r") == ["a"]

    ns.release("r", "a")
    assert outcomes(ns.finished("r")) == {"a": "Failed/Timeout", "b": "Succeeded"}
    assert ns.observer.peak() == 1


@pytest.mark.core
def test_a_declared_sidecar_stops_before_the_dependents_start(ns):
    sidecar = {"name": "helper", "image": IMAGE, "command": ["sh", "-c", HOLD]}
    native = sidecar | {"restartPolicy": "Always"}
    ns.apply(
        run(
            "r",
            node("plain", podTemplate={"spec": {"containers": [sidecar]}}),
            node("native", podTemplate={"spec": {"initContainers": [native]}}),
            node("after", "plain", "native"),
        )
    )
    ns.succeeded("r")
    *both, after = ns.observer.attempts("r")
    assert [each.stopped < after.created for each in both] == [True, True]


def test_an_allowed_failure_shows_as_failed_and_counts_as_success_under_each_trigger(ns):
    # A node with a false condition costs no pod, and its reason tells whether its trigger was met.
    triggers = ("AllSucceeded", "NoneFailed", "AnyFailed", "Always")
    after = [skipped(f"{up}-{each}", up, trigger=each) for up in ("allowed", "real", "skipped") for each in triggers]
    ns.apply(run("r", failing("allowed", allowFailure=True), failing("real"), skipped("skipped"), *after))
    ns.apply(run("lenient", failing("a", allowFailure=True), node("b", "a"), failurePolicy="FailFast"))

    done = ns.finished("r")
    met = "ConditionFalse"
    assert {
        up: [done.node(f"{up}-{each}")["reason"] for each in triggers] for up in ("allowed", "real", "skipped")
    } == {
        "allowed": [met, met, "NotTriggered", met],
        "real": ["UpstreamFailed", "UpstreamFailed", met, met],
        "skipped": ["UpstreamSkipped", met, "NotTriggered", met],
    }
    assert (done.phase, done.status["primaryFailure"]["node"]) == ("Failed", "real")
    lenient = ns.succeeded("lenient")
    assert outcomes(lenient) == {"a": "Failed/Error", "b": "Succeeded"}
    assert "primaryFailure" not in lenient.status


@pytest.mark.any_kubelet
def test_a_rollback_two_steps_below_a_failure_does_not_wait_for_an_unrelated_lane(ns):
    lane = [
        node("deploy", script="exit 1"),
        node("verify", "deploy"),
        node("announce", "verify"),
        node("rollback", "announce", trigger="AnyFailed"),
    ]
    ns.apply(run("r", *lane, held("unrelated")))
    shown = outcomes(ns.wait_node("r", "rollback", "Succeeded"))
    assert shown["verify"] == shown["announce"] == "Skipped/UpstreamFailed"

    ns.release("r", "unrelated")
    done = ns.finished("r")
    assert (done.phase, done.phases["unrelated"]) == ("Failed", "Succeeded")


def with_handlers(*nodes, after):
    return [
        *nodes,
        node("next", after),
        node("rollback", after, trigger="AnyFailed"),
        node("clean-up", "next", trigger="Always"),
    ]


@pytest.mark.any_kubelet
def test_a_run_that_times_out_stops_its_nodes_and_runs_its_handlers_once(ns):
    ns.apply(run("r", *with_handlers(held("work"), after="work"), timeout="5s"))
    done = ns.finished("r")
    assert (done.phase, done.status["reason"]) == ("Failed", "Timeout")
    assert done.phases == {"work": "Cancelled", "next": "Cancelled", "rollback": "Succeeded", "clean-up": "Succeeded"}
    assert conditions(done) == {"Accepted", "Finished", "Stalled"}
    assert tries(ns, "r") == {"work": [1], "rollback": [1], "clean-up": [1]}
    work, *handlers = ns.observer.attempts("r")
    assert work.stopped < next(each for each in handlers if each.node == "rollback").created


@pytest.mark.core
def test_fail_fast_waits_for_a_final_failure_then_cancels_all_but_the_handlers(ns):
    nodes = with_handlers(held("work"), held("breaks", retries=1, retryPolicy=AT_ONCE), after="work")
    ns.apply(run("r", *nodes, failurePolicy="FailFast"))
    ns.wait_node("r", "work", "Running")
    ns.release("r", "breaks", exit_code=1, attempt=1)
    assert ns.wait_run("r", lambda seen: seen.node("breaks")["attempt"] == 2).phases["work"] == "Running"

    ns.release("r", "breaks", exit_code=1, attempt=2)
    done = ns.finished("r")
    assert (done.phase, done.status["primaryFailure"]["node"]) == ("Failed", "breaks")
    assert outcomes(done) == {
        "work": "Cancelled/FailFast",
        "breaks": "Failed/Error",
        "next": "Cancelled/FailFast",
        "rollback": "Succeeded",
        "clean-up": "Succeeded",
    }
    assert tries(ns, "r") == {"work": [1], "breaks": [1, 2], "rollback": [1], "clean-up": [1]}


@pytest.mark.any_kubelet
def test_a_spared_node_queues_for_at_most_its_start_timeout(ns):
    handler = node("clean-up", "work", trigger="Always", startTimeout="2s")
    ns.apply(quota(1, suspend=True), run("r", node("work"), handler, timeout="1s"))
    done = ns.finished("r")
    assert (done.status["reason"], outcomes(done)["clean-up"]) == ("Timeout", "Failed/StartTimeout")
    assert ns.observer.attempts() == []
