"""Priorities, fair share and locks, as a team uses them."""

import json

import pytest

from e2e.harness import held, node, quota, run
from e2e.harness.steering import outcomes, stubborn


def of_team(team, document):
    document["metadata"]["labels"] = {"team": team}
    return document


@pytest.mark.core
@pytest.mark.any_kubelet
def test_priorities_and_shares_decide_say_why_and_survive_a_restart(bare_ns, operators):
    ns, leader = bare_ns, operators.start(bare_ns)
    ns.apply(
        quota(2, order="FairShare", shareBy="team", maxPriority=5), of_team("red", run("large", held("a", forEach=4)))
    )
    ns.wait_node("large", "a[2]", "Queued")
    for team, name in (("blue", "small"), ("red", "urgent")):
        ns.apply(of_team(team, run(name, node("a"))))
        ns.wait_node(name, "a", "Queued")
    ns.wait("dagquotas", "default", lambda seen: seen["status"]["shares"] == [{"name": "team=red", "percent": 100}])
    assert (
        "next is small/a, since team=blue holds 0% of the cap and team=red 100%"
        in ns.dagrun("get", "urgent", "a").stdout
    )
    assert "counts as the DagQuota's maxPriority of 5" in ns.dagrun("prioritize", "urgent", "99").stdout
    assert "next is urgent/a, which has priority 5" in ns.dagrun("queue").stdout

    leader.kill()
    operators.start(ns)
    ns.release("large", "a[0]")
    ns.wait_pod("large", "a[2]")
    assert ns.observer.order()[2:5] == ["urgent/a", "small/a", "large/a[2]"]


@pytest.mark.core
def test_a_lock_is_held_through_a_restart_and_until_a_deleted_holder_has_stopped(bare_ns, operators):
    ns, leader = bare_ns, operators.start(bare_ns)
    ns.apply(run("nightly", {"name": "gate", "approval": {}}, stubborn("a", "gate"), lock="ledger"))
    ns.wait_node("nightly", "gate", "Waiting")
    ns.apply(run("manual", node("a"), lock="ledger"))
    waiting = ns.wait_run("manual", lambda seen: seen.status["reason"] == "WaitingForLock")
    assert (waiting.phase, waiting.status["message"]) == ("Pending", "waits for the lock ledger, held by nightly")
    leader.kill()
    leader = operators.start(ns)
    ns.dagrun("approve", "nightly", "gate")
    ns.wait_pod("nightly", "a")
    assert "#1 of 1 for the lock ledger, held by nightly" in ns.dagrun("get", "manual").stdout
    [lock] = json.loads(ns.dagrun("queue", "-o", "json").stdout)["locks"]
    assert [[each["run"] for each in lock[role]] for role in ("holders", "waiters")] == [["nightly"], ["manual"]]

    ns.kubectl("delete", "dagrun", "nightly")
    ns.wait_all("jobs", lambda jobs: not jobs)
    leader.kill()
    operators.start(ns)
    ns.apply(run("probe", node("a")))
    ns.succeeded("probe")
    ns.release("nightly", "a")
    ns.succeeded("manual")
    assert ns.observer.attempts("nightly")[0].stopped < ns.observer.attempts("manual")[0].created


def test_a_later_run_replaces_the_holder_and_the_waiters_and_starts_when_they_have_stopped(ns):
    tidy = {"finally": [node("tidy")]}
    ns.apply(run("v1", held("a"), lock="site", **tidy))
    ns.wait_node("v1", "a", "Running")
    ns.apply(
        run("v2", node("a"), lock="site", **tidy), run("v3", node("a"), lock={"name": "site", "policy": "Replace"})
    )
    ns.succeeded("v3")
    ended = [ns.finished(name) for name in ("v1", "v2")]
    assert [(each.phase, each.status["reason"]) for each in ended] == [("Cancelled", "Superseded")] * 2
    assert outcomes(ended[0]) == {"a": "Cancelled/Superseded", "tidy": "Succeeded"}
    assert (ns.observer.order(), ns.observer.peak()) == (["v1/a", "v1/tidy", "v3/a"], 1)
    assert "superseded by v3" in ns.dagrun("get", "v1").stdout


@pytest.mark.any_kubelet
def test_a_deadlock_fails_its_latest_member_and_a_long_wait_fails_as_a_queue_timeout(ns):
    ns.apply(
        run("one", held("a"), node("b", "a", lock="y"), lock="x"),
        run("two", held("a"), node("b", "a", lock="x"), lock="y"),
    )
    ns.release("one", "a")
    ns.wait_run("one", lambda seen: seen.node("b")["waitReason"] == "Lock")
    ns.apply(run("hasty", node("a", lock="y", queueTimeout="1s")))
    assert outcomes(ns.finished("hasty")) == {"a": "Failed/QueueTimeout"}
    ns.release("two", "a")
    failure = ns.finished("two").status["primaryFailure"]
    assert failure["reason"] == "Deadlock"
    assert (
        failure["message"] == "two/b waits for the lock x, which one holds; one/b waits for the lock y, which two holds"
    )
    ns.succeeded("one")
    ns.dagrun("retry", "two", "--wait")


@pytest.mark.any_kubelet
def test_labels_select_the_runs_to_steer(ns):
    for name, team in (("a", "red"), ("b", "red"), ("c", "blue")):
        ns.dagrun("submit", "-", "--label", f"team={team}", input=json.dumps(run(name, held("n"))))

    def phases():
        return {each["metadata"]["name"]: each["status"]["phase"] for each in ns.get("dagruns")["items"]}

    ns.dagrun("suspend", "-l", "team=red")
    assert phases() == {"a": "Suspended", "b": "Suspended", "c": "Running"}
    assert "Left out 1 run: not suspended" in ns.dagrun("resume", "-l", "team").stderr
    ns.release("a", "n", exit_code=1)
    ns.finished("a")
    ns.dagrun("cancel", "-l", "team=red", "--wait")
    assert phases() == {"a": "Failed", "b": "Cancelled", "c": "Running"}
    answers = json.loads(ns.dagrun("retry", "-l", "team=red", "--uncancel", "-o", "json").stdout)["items"]
    assert {each["run"]: each["outcome"] for each in answers} == {"a": "Accepted", "b": "Accepted"}

    assert [ns.dagrun("cancel", *words, check=False).returncode for words in (["-l", ""], ["a", "-l", "x"], [])] == [
        2
    ] * 3
    assert [
        len(json.loads(ns.dagrun("list", "--since", at, "-ojson").stdout)["items"]) for at in ("1h", "2999-01-01")
    ] == [3, 0]
    ns.wait_node("c", "n", "Running")
    assert ns.name in [each["namespace"] for each in json.loads(ns.dagrun("queue", "-A", "-o", "json").stdout)["items"]]
    assert f"Namespace {ns.name}\n" in ns.dagrun("queue", "-A").stdout
