"""Another controller, such as Kueue, suspends and resumes a node's Job. Here the test does, with Kueue's patches."""

import pytest

from e2e.harness import held, node, quota, run
from e2e.harness.steering import NEVER_PULLED, outcomes, tries, wait_cause


def job_of(ns, node_name, attempt=1):
    return next(each for each in ns.observer.attempts("r", node_name) if each.number == attempt).job["metadata"]["name"]


def resume_for_good(ns, job):
    """Resumes the Job, and returns when the Job controller has ended it."""
    ns.kubectl(
        "patch",
        "job",
        job,
        "--subresource=status",
        "--type=merge",
        '--patch={"status":{"startTime":null}}',
        check=False,
    )
    ns.patch("job", job, suspend=False)
    ns.wait("jobs", job, lambda seen: "Failed" in [each["type"] for each in seen["status"]["conditions"]], "to fail")


@pytest.mark.core
def test_a_job_that_is_suspended_and_resumed_does_not_run_its_node_twice(ns):
    ns.apply(quota(1), run("r", held("a")))
    ns.wait_node("r", "a", "Running")
    first = job_of(ns, "a")
    ns.patch("job", first, suspend=True)
    ns.wait_pod("r", "a", attempt=2)
    resume_for_good(ns, first)
    ns.release("r", "a", attempt=2)
    (retried,) = ns.succeeded("r").events("NodeRetried")
    assert retried["reason"] == "Disrupted"
    assert [len(each.pods) for each in ns.observer.attempts("r")] == [1, 1]
    assert ns.observer.peak() == 1


def test_a_job_that_is_scaled_to_zero_and_back_does_not_run_its_node_twice(ns):
    ns.apply(run("r", held("a", retryPolicy={"disruptions": 0})))
    ns.wait_node("r", "a", "Running")
    ns.patch("job", job_of(ns, "a"), parallelism=0)
    assert outcomes(ns.finished("r")) == {"a": "Failed/Disrupted"}
    ns.wait("jobs", job_of(ns, "a"), lambda job: job["spec"]["suspend"])
    ns.patch("job", job_of(ns, "a"), parallelism=1)
    resume_for_good(ns, job_of(ns, "a"))
    assert [len(each.pods) for each in ns.observer.attempts("r")] == [1]


def test_the_job_of_a_node_that_was_cancelled_before_it_started_cannot_be_resumed(ns):
    ns.apply(run("r", node("a", **NEVER_PULLED)))
    wait_cause(ns, "r", "a", "ErrImageNeverPull")
    ns.patch("dagrun", "r", cancel=True)
    ns.finished("r")
    resume_for_good(ns, job_of(ns, "a"))
    assert [len(each.pods) for each in ns.observer.attempts("r")] == [1]


def test_a_job_that_is_held_before_it_has_a_pod_says_so_and_goes_on_when_it_is_resumed(ns):
    ns.apply(run("r", node("a", serviceAccountName="later")))
    wait_cause(ns, "r", "a", "later")
    ns.patch("job", job_of(ns, "a"), suspend=True)
    wait_cause(ns, "r", "a", "its Job is suspended")
    ns.kubectl("create", "serviceaccount", "later")
    ns.patch("job", job_of(ns, "a"), suspend=False)
    ns.succeeded("r")
    assert tries(ns, "r") == {"a": [1]}
