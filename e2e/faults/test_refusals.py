"""When a ResourceQuota or a policy refuses the operator's calls, the run says why, and still stops and ends."""

import json
import re

import pytest

from e2e.harness import held, node, run
from e2e.harness.policies import limit_count, refusing, wait_event
from e2e.harness.steering import ask, failing, outcomes, skipped, tries, wait_cause

REVISIONS = "controllerrevisions.apps"


@pytest.mark.core
def test_under_a_full_quota_of_revisions_the_phase_a_cancel_and_a_timeout_show_with_the_cause(ns):
    limit_count(ns, REVISIONS, 0)
    ns.apply(run("cancelled", node("a")), run("late", node("a"), timeout="2s"), run("patient", node("a")))
    assert wait_cause(ns, "cancelled", "a", "exceeded quota").phase == "Running"
    ns.patch("dagrun", "cancelled", cancel=True)
    ended = [ns.finished(name).status for name in ("cancelled", "late")]
    assert [(each["phase"], each["reason"]) for each in ended] == [("Cancelled", "Cancelled"), ("Failed", "Timeout")]
    assert all(f"count/{REVISIONS}" in each["message"] for each in ended)
    assert "exceeded quota" in wait_event(ns, "RevisionRefused")

    ns.kubectl("delete", "resourcequota", "counts")
    assert "quota" not in ns.succeeded("patient").status["message"]


def test_a_large_run_whose_pages_are_refused_keeps_every_row_through_a_restart(bare_ns, operators):
    ns = bare_ns
    limit_count(ns, REVISIONS, 1)
    first = operators.start(ns)
    ns.apply(run("r", failing("a", times=1), *(skipped(f"s{index}") for index in range(300))))
    assert f"count/{REVISIONS}" in ns.finished("r").status["message"]
    first.terminate()
    operators.start(ns)
    assert ask(ns, "r", "Retry")[0] == "Accepted"
    ns.succeeded("r")
    assert tries(ns, "r") == {"a": [1, 2]}
    assert len(json.loads(ns.dagrun("get", "r", "-o", "json").stdout)["status"]["nodes"]) == 301


def refused_job_creations(ns):
    metrics = ns.kubectl("get", "--raw=/metrics").stdout
    counts = re.findall(r'^apiserver_request_total\{code="403".*resource="jobs".*verb="POST".*\} (\d+)', metrics, re.M)
    return sum(map(int, counts))


def test_a_full_quota_of_jobs_is_probed_by_a_few_creates_and_every_waiting_node_says_why(ns):
    limit_count(ns, "jobs.batch", 0)
    before = refused_job_creations(ns)
    ns.apply(run("wide", node("a", forEach=1000)), run("small", node("a")))
    wait_cause(ns, "small", "a", "count/jobs.batch")
    ns.wait_run("wide", lambda seen: "count/jobs.batch" in seen.node("a[200]")["message"])
    ns.patch("dagrun", "wide", cancel=True)
    assert ns.finished("wide").phase == "Cancelled"
    assert refused_job_creations(ns) - before < 100
    ns.kubectl("delete", "resourcequota", "counts")
    ns.succeeded("small")
    assert ns.observer.order() == ["small/a"]


@pytest.mark.parametrize(
    ("refused", "keeps_log"),
    [
        pytest.param(["UPDATE jobs"], True, marks=pytest.mark.core),
        (["UPDATE jobs", "UPDATE pods"], False),
        (["UPDATE jobs", "UPDATE pods", "DELETE jobs"], False),
    ],
    ids=lambda value: ", ".join(value) if isinstance(value, list) else "",
)
def test_a_cancel_stops_the_pods_another_way_when_a_policy_refuses_the_usual_one(ns, refused, keeps_log):
    ns.apply(run("r", held("a")))
    ns.wait_node("r", "a", "Running")
    with refusing(ns, *refused):
        ns.patch("dagrun", "r", cancel=True)
        assert outcomes(ns.finished("r")) == {"a": "Cancelled/Cancelled"}
        assert "frozen by the platform team" in wait_event(ns, "StopRefused")
    assert tries(ns, "r") == {"a": [1]}
    if keeps_log:
        assert ns.dagrun("logs", "r", "a").returncode == 0


def test_a_run_whose_pods_cannot_be_stopped_at_all_says_why_and_stops_when_they_can(ns):
    ns.apply(run("r", held("a")))
    ns.wait_node("r", "a", "Running")
    with refusing(ns, "UPDATE jobs", "UPDATE pods", "DELETE jobs", "DELETE pods"):
        ns.patch("dagrun", "r", cancel=True)
        assert ns.wait_run("r", lambda seen: "frozen by the platform team" in seen.status["message"]).phase == "Running"
    assert ns.finished("r").phase == "Cancelled"


def test_a_status_that_a_policy_refuses_is_reported_by_an_event_and_a_cancel_still_stops_the_pods(ns):
    ns.apply(run("r", held("a")))
    ns.wait_node("r", "a", "Running")
    with refusing(ns, "UPDATE dagruns/status"):
        ns.patch("dagrun", "r", cancel=True)
        assert "frozen by the platform team" in wait_event(ns, "StatusRefused")
        ns.wait_pod("r", "a", state="terminated")
    assert ns.finished("r").phase == "Cancelled"


def test_a_clean_up_that_a_policy_refuses_is_reported_and_leaves_the_outcome_as_it_is(ns):
    with refusing(ns, "DELETE jobs"):
        ns.apply(run("r", node("a"), keepJobs="Failed"))
        assert "frozen by the platform team" in wait_event(ns, "CleanUpRefused")
        assert ns.succeeded("r").status["message"] == "1 node succeeded"
    ns.wait_all("jobs", lambda jobs: not jobs, "the Job to go")
