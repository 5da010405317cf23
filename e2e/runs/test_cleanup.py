"""retention, keepJobs and deleteAfter remove what they name, never early, and make nothing run again."""

import pytest

from e2e.harness import held, node, run
from e2e.harness.steering import ask, catch_up, failing, seconds, skipped, tries


def wait_left(ns, resource, *nodes):
    """Waits until just these nodes have such an object."""

    def left(items):
        return sorted(item["metadata"]["annotations"]["dagrun.dev/node"] for item in items) == sorted(nodes)

    ns.wait_all(resource, left, f"only {nodes} to have {resource}")


@pytest.mark.core
def test_past_its_retention_a_run_has_lost_its_jobs_its_workspace_and_its_key_but_stays(ns, launched):
    nodes = [node("good", script="echo 7 >$DAGRUN_RESULT"), failing("bad")]
    spec = {"key": "k", "workspace": {"size": "1Mi"}}
    ns.apply(run("r", *nodes, **spec))
    ended = ns.finished("r")
    assert (len(ns.get("jobs")["items"]), len(ns.get("persistentvolumeclaims")["items"])) == (2, 1)

    ns.patch("dagrun", "r", keepJobs="Failed")
    wait_left(ns, "jobs", "bad")
    ns.patch("dagrun", "r", retention="2s")
    for resource in ("jobs", "pods", "persistentvolumeclaims"):
        wait_left(ns, resource)
    outcome, expired = ask(ns, "r", "Retry")
    assert outcome == "RunExpired"
    assert all(expired.status[field] == ended.status[field] for field in ("phase", "nodes", "finishedAt"))

    ns.apply(run("successor", skipped("a"), key="k"))
    assert "reusedFrom" not in ns.succeeded("successor").status
    assert tries(ns, "r") == {"good": [1], "bad": [1]}


@pytest.mark.any_kubelet
def test_retention_counts_from_the_end_and_an_amendment_past_it_runs_everything(ns):
    spec = {"retention": "1s", "onChange": "Amend"}
    ns.apply(run("r", node("a"), held("b", "a"), **spec))
    ns.wait_node("r", "b", "Running")
    catch_up(ns)
    assert len(ns.get("jobs")["items"]) == 2
    ns.release("r", "b")
    ns.succeeded("r")
    wait_left(ns, "jobs")

    ns.apply(run("r", node("a"), node("b", "a"), **spec))
    ns.succeeded("r")
    wait_left(ns, "jobs")
    assert tries(ns, "r") == {"a": [1, 2], "b": [1, 2]}


@pytest.mark.core
def test_keep_jobs_failed_deletes_a_succeeded_job_only_after_its_outcome_is_stored(ns):
    runs = ns.watch("dagruns")
    nodes = [
        node("good", script="echo 7 >$DAGRUN_RESULT"),
        failing("flaky", times=1, retries=1),
        held("gate"),
        node("reader", "good", "gate", inputs={"IN": "nodes['good'].result"}, script='echo "read $IN"; exit 1'),
    ]
    ns.apply(run("r", *nodes, keepJobs="Failed"))
    ns.wait_node("r", "flaky", "Succeeded")
    wait_left(ns, "jobs", "flaky", "gate")
    ns.release("r", "gate")
    ns.finished("r")
    wait_left(ns, "pods", "flaky", "reader")
    assert (ns.logs("r", "flaky", 1), ns.logs("r", "reader")) == ("attempt 1\n", "read 7\n")

    for deletion in (each for each in ns.watch("jobs").changes if each.deleted):
        stored = [each.item for each in runs.changes if each.latest < deletion.earliest][-1]
        name = deletion.item["metadata"]["name"]
        assert [row["phase"] for row in stored["status"]["nodes"] if row.get("job") == name] == ["Succeeded"]


@pytest.mark.any_kubelet
def test_delete_after_deletes_an_ended_run_with_all_that_it_owns_and_no_live_one(ns):
    runs = ns.watch("dagruns")
    ns.apply(run("live", node("a"), deleteAfter="0s", suspend=True), run("kept", skipped("a")))
    ns.apply(run("invalid", node("a", "absent"), deleteAfter="1s"), run("r", node("a"), deleteAfter="2s"))
    for name in ("r", "invalid"):
        ns.wait_gone("dagruns", name)
    last = next(each.item for each in runs.changes if each.deleted and each.item["metadata"]["name"] == "r")
    assert last["status"]["phase"] == "Succeeded"
    assert seconds(last["status"]["deleteAt"]) - seconds(last["status"]["finishedAt"]) == pytest.approx(2, abs=0.01)

    for resource in ("jobs", "pods"):
        wait_left(ns, resource)
    ns.wait_all(
        "controllerrevisions",
        lambda items: all(item["metadata"]["ownerReferences"][0]["name"] != "r" for item in items),
    )
    assert [ns.wait_run(name).phase for name in ("live", "kept")] == ["Suspended", "Succeeded"]
    ns.patch("dagrun", "kept", deleteAfter="0s")
    ns.wait_gone("dagruns", "kept")
