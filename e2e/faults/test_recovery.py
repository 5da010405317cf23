"""A new leader goes on from the cluster alone, and a failing API or a failing watch heals by itself."""

import json
import threading
from collections import Counter
from contextlib import closing
from itertools import cycle
from math import inf

import pytest

from e2e.harness import HOLD, IMAGE, held, node, quota, run
from e2e.harness.commands import TIMEOUT
from e2e.harness.relay import HANG_UP, Call, Relay, refusal
from e2e.harness.steering import ask, catch_up, conditions, failing, outcomes, seconds, skipped, tries, verdicts

LEASE = 4


@pytest.fixture
def relay(bare_ns):
    with closing(Relay(bare_ns)) as opened:
        yield opened


def out_of_order(_):
    return refusal(500, "InternalError")


def leaders(lease_watch):
    """Each holder's last word on the Lease, in order; None where it was released."""
    terms = []
    for change in lease_watch.changes:
        spec = change.item["spec"]
        if terms and terms[-1].get("holderIdentity") == spec.get("holderIdentity"):
            terms.pop()
        terms.append(spec)
    return terms


@pytest.mark.any_kubelet
@pytest.mark.core
def test_a_standby_takes_over_when_the_lease_has_run_out_or_is_released_and_adopts_what_runs(bare_ns, operators):
    ns, leases = bare_ns, bare_ns.watch("leases")
    first = operators.start(ns, lease_seconds=8)
    second = operators.start(ns, lease_seconds=60)
    ns.apply(run("r", held("a"), held("b", "a"), node("c", "b")))
    ns.wait_node("r", "a", "Running")
    assert "leading" not in second.log

    first.kill()
    ns.release("r", "a")
    third = operators.start(ns, wait=False)
    second.wait_log("leading")
    ns.wait_node("r", "b", "Running")
    third.wait_log("standing by")
    assert second.terminate() == 0
    ns.release("r", "b")
    ns.succeeded("r")

    leases.sync()
    killed, heir, released, last = leaders(leases)
    assert 8 <= seconds(heir["acquireTime"]) - seconds(killed["renewTime"]) <= 8 + 2
    assert not released.get("holderIdentity")
    assert seconds(last["acquireTime"]) - seconds(released["renewTime"]) < released["leaseDurationSeconds"] / 4
    assert tries(ns, "r") == {"a": [1], "b": [1], "c": [1]}


@pytest.mark.core
def test_jobs_that_no_status_mentions_are_adopted_with_their_outcomes(bare_ns, operators, relay):
    ns, relay.rules["PUT", "dagruns"] = bare_ns, out_of_order
    doomed = operators.start(ns, lease_seconds=LEASE, env=relay.env)
    nodes = [
        node("ended", script="echo 7 >$DAGRUN_RESULT"),
        held("running", "ended"),
        node("reader", "ended", "running", inputs={"IN": "nodes['ended'].result"}, script='echo "read $IN"'),
    ]
    ns.apply(run("r", *nodes, keepJobs="Failed"))
    ns.wait_pod("r", "running")
    doomed.kill()
    assert "nodes" not in ns.get("dagrun", "r").get("status", {})
    # The Jobs were made for the first definition, so this edit comes too late.
    ns.apply(run("r", node("other")))

    operators.start(ns)
    adopted = ns.wait_node("r", "running", "Running")
    assert (adopted.node("ended")["result"], adopted.condition("Accepted")["reason"]) == (7, "DefinitionConflict")
    ns.release("r", "running")
    assert len(ns.succeeded("r").events("RunStarted")) == 1
    assert tries(ns, "r") == {"ended": [1], "running": [1], "reader": [1]}


@pytest.mark.any_kubelet
@pytest.mark.core
def test_a_restart_at_a_full_cap_keeps_the_cap_and_the_order_of_the_queue(bare_ns, operators):
    ns, doomed = bare_ns, operators.start(bare_ns, lease_seconds=LEASE)
    # The queue's order is neither that of the names nor that of the runs' creation.
    ns.apply(quota(1), run("early", node("a"), suspend=True), run("zebra", held("a"), node("b"), node("c", "a")))
    ns.wait_node("zebra", "b", "Queued")
    ns.apply(run("mule", node("a")))
    ns.wait_node("mule", "a", "Queued")
    ns.patch("dagrun", "early", suspend=False)
    ns.wait_node("early", "a", "Queued")
    doomed.kill()
    ns.apply(run("aardvark", node("a")))

    operators.start(ns)
    ns.wait_node("aardvark", "a", "Queued")
    ns.release("zebra", "a")
    assert len(ns.succeeded("zebra").events("NodeQueued")) == 2
    assert ns.observer.order() == ["zebra/a", "zebra/b", "mule/a", "early/a", "aardvark/a", "zebra/c"]
    assert ns.observer.peak() == 1


def test_a_restart_keeps_timers_budgets_answers_and_keys(bare_ns, operators):
    ns, old = bare_ns, operators.start(bare_ns)
    ns.apply(
        run("backoff", failing("a", retries=1, retryPolicy={"delay": "4m"})),
        run("budget", held("a", retries=1)),
        run("answered", failing("a"), key="k"),
    )
    ns.release("budget", "a", exit_code=1, attempt=1)
    ns.finished("answered")
    ask(ns, "answered", "Retry")
    answered, backing_off = ns.finished("answered"), ns.wait_node("backoff", "a", "Backoff")
    ns.wait_pod("budget", "a", 2)
    ns.apply(run("node-clock", held("a", timeout="5s")), run("run-clock", held("a"), timeout="5s"))
    ns.apply(run("short-lived", skipped("a"), deleteAfter="5s"))
    started = ns.wait_node("node-clock", "a", "Running", "Failed").node("a")["startedAt"]
    old.terminate()
    ns.release("budget", "a", exit_code=1, attempt=2)
    ns.apply(run("reuser", failing("a"), key="k"))

    operators.start(ns)
    timed_out = ns.finished("node-clock").node("a")
    assert (timed_out["reason"], timed_out["startedAt"]) == ("Timeout", started)
    assert ns.finished("run-clock").status["reason"] == "Timeout"
    ns.wait_gone("dagruns", "short-lived")
    assert ns.finished("reuser").status["reusedFrom"] == "answered"
    assert outcomes(ns.finished("budget")) == {"a": "Failed/Error"}
    assert ns.wait_run("backoff").node("a") == backing_off.node("a")
    assert verdicts(ns.wait_run("answered")) == verdicts(answered)
    assert [tries(ns, name)["a"] for name in ("backoff", "budget", "answered")] == [[1], [1, 2], [1, 2]]


def test_a_run_whose_status_is_cut_survives_a_restart_with_every_row_and_result(bare_ns, operators):
    ns, old = bare_ns, operators.start(bare_ns)
    writer = node("writer", script="seq 1000 | tr '\\n' x >$DAGRUN_RESULT")
    text = "".join(f"{number}x" for number in range(1, 1001))
    reader = node("reader", "writer", "gate", inputs={"IN": "nodes['writer'].result"}, script='echo "$IN"; exit 1')
    padding = [skipped(f"n{index}") for index in range(400)]
    # Without its Job, the writer's result is only in what the run has stored.
    ns.apply(run("r", *padding, writer, held("gate", "writer"), reader, keepJobs="Failed"))
    assert ns.wait_node("r", "gate", "Running").status["nodesTruncated"]
    ns.wait_gone("jobs", ns.observer.attempts("r", "writer")[0].job["metadata"]["name"])
    old.terminate()

    operators.start(ns)
    ns.release("r", "gate")
    counts = ns.finished("r").status["counts"]
    assert [counts[each] for each in ("total", "skipped", "succeeded", "failed")] == [403, 400, 2, 1]
    assert ns.logs("r", "reader") == text + "\n"
    rows = json.loads(ns.dagrun("get", "r", "-o", "json").stdout)["status"]["nodes"]
    assert (len(rows), rows[400]["result"]) == (403, text)
    assert tries(ns, "r") == {"writer": [1], "gate": [1], "reader": [1]}


@pytest.mark.any_kubelet
def test_however_the_creation_of_a_job_is_answered_it_is_tried_again_and_never_doubled(bare_ns, operators, relay):
    def done_but(answer):
        return lambda call: call.forward() and answer(call)

    def overtaken(call):
        """Takes effect only after the second try."""
        late.append(call)
        return HANG_UP

    faults = {
        "conflict": lambda _: refusal(409, "Conflict"),
        "throttled": lambda _: refusal(429, "TooManyRequests"),
        "error": out_of_order,
        "done-but-error": done_but(out_of_order),
        "done-but-cut-off": done_but(lambda _: HANG_UP),
        "done-but-silent": done_but(Call.outwait),
        "silent": Call.outwait,
        "overtaken": overtaken,
    }
    calls, late = Counter(), []

    def create(call):
        name = call.body["metadata"]["annotations"]["dagrun.dev/node"]
        calls[name] += 1
        return faults[name](call) if calls[name] == 1 else call.forward()

    ns, relay.rules["POST", "jobs"] = bare_ns, create
    operators.start(ns, env=relay.env)
    ns.apply(run("r", *(node(name, retryPolicy={"disruptions": 0}) for name in faults)))
    ns.succeeded("r")
    assert late[0].forward().status == 409
    assert tries(ns, "r") == {name: [1] for name in faults}


@pytest.mark.any_kubelet
def test_a_run_is_not_cancelled_while_its_job_cannot_be_stopped(bare_ns, operators, relay):
    tried, answers = threading.Semaphore(0), cycle([refusal(500, "InternalError"), refusal(403, "Forbidden")])

    def refuse(_):
        tried.release()
        return next(answers)

    ns = bare_ns
    relay.rules |= {(method, resource): refuse for method in ("PATCH", "DELETE") for resource in ("jobs", "pods")}
    operators.start(ns, env=relay.env)
    ns.apply(run("r", held("a")))
    ns.wait_node("r", "a", "Running")
    ns.patch("dagrun", "r", cancel=True)
    assert all(tried.acquire(timeout=TIMEOUT) for _ in range(3))
    stopping = ns.wait_run("r")
    assert (stopping.phase, "Finished" in conditions(stopping)) == ("Running", False)
    assert ns.observer.attempts("r")[0].stopped == inf

    relay.rules.clear()
    done = ns.finished("r")
    assert done.phase == "Cancelled"
    assert ns.observer.attempts("r")[0].stopped < int(done["metadata"]["resourceVersion"])


def test_an_injected_container_does_not_hold_the_node_open_and_is_stopped(bare_ns, operators, relay):
    def inject(call):
        mesh = {"name": "mesh", "image": IMAGE, "command": ["sh", "-c", HOLD]}
        call.body["spec"]["template"]["spec"]["containers"].insert(0, mesh)
        return call.forward()

    ns, relay.rules["POST", "jobs"] = bare_ns, inject
    operators.start(ns, env=relay.env)
    ns.apply(quota(1), run("r", node("a", script="echo 7 >$DAGRUN_RESULT"), failing("b", "a", code=3)))
    done = ns.finished("r")
    assert (outcomes(done), done.node("a")["result"]) == ({"a": "Succeeded", "b": "Failed/Error"}, 7)
    assert "exit code 3" in done.node("b")["message"]
    ns.wait("dagquotas", "default", lambda seen: int(seen["status"]["used"]["nodes"]) == 0)
    assert [each.stopped < inf for each in ns.observer.attempts()] == [True, True]
    assert ns.observer.peak() == 1


@pytest.mark.any_kubelet
def test_what_an_expired_watch_missed_is_found_deletions_included(bare_ns, operators, relay):
    ns = bare_ns
    operators.start(ns, env=relay.env)
    ns.apply(quota(3), run("ends", held("a")), run("loses-job", held("a")), run("deleted", held("a")))
    for name in ("ends", "loses-job", "deleted"):
        ns.wait_node(name, "a", "Running")
    ns.apply(quota(name="brake", suspend=True), run("waiter", node("a"), node("b"), node("c")))
    ns.wait_node("waiter", "c", "Queued")

    relay.mute_watches()
    ns.release("ends", "a")
    ns.kubectl("delete", "dagrun/deleted", "dagquota/brake")
    ns.kubectl("delete", "jobs", "--selector=dagrun.dev/run=loses-job")
    ns.apply(run("new", node("a")))
    ns.wait_all(
        "pods", lambda pods: {pod["metadata"]["labels"]["dagrun.dev/run"] for pod in pods} <= {"ends", "waiter"}
    )
    relay.expire_watches()

    ns.release("loses-job", "a", attempt=2)
    for name in ("ends", "loses-job", "waiter", "new"):
        ns.succeeded(name)
    ns.wait("dagquotas", "default", lambda seen: int(seen["status"]["used"]["nodes"]) == 0)
    assert (len(ns.observer.attempts()), ns.observer.duplicates(), ns.observer.peak()) == (8, [], 3)


@pytest.mark.any_kubelet
def test_a_delete_is_found_although_the_watch_that_missed_it_never_ends(bare_ns, operators, relay):
    ns = bare_ns
    operators.start(ns, env=relay.env)
    ns.apply(quota(suspend=True), run("r", node("a")))
    ns.wait_node("r", "a", "Queued")
    relay.mute_watches()
    ns.kubectl("delete", "dagquota", "default")
    ns.wait_pod("r", "a", state=None)
    assert tries(ns, "r") == {"a": [1]}


@pytest.mark.any_kubelet
def test_a_stale_copy_of_a_run_whose_jobs_are_deleted_runs_nothing_again(bare_ns, operators, relay):
    ns = bare_ns
    operators.start(ns, env=relay.env)
    ns.apply(run("r", node("a"), held("b", "a"), keepJobs="Failed"))
    ns.wait_node("r", "b", "Running")
    ns.wait_all("jobs", lambda jobs: len(jobs) == 1)
    relay.repeat_events("dagruns", 2)
    ns.release("r", "b")
    ended = ns.succeeded("r")
    ns.wait_all("jobs", lambda jobs: not jobs)
    relay.repeat_events("dagruns", 2)

    catch_up(ns)
    assert ns.wait_run("r").status == ended.status
    assert tries(ns, "r") == {"a": [1], "b": [1]}
