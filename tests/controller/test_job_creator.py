"""However a create fails, an attempt gets one Job or provably none."""

import pytest

from dagrun.controller.runtime.tasks import CALL_LIFETIME
from dagrun.kube.api import ApiError

A = {"name": "a"}
NO_ANSWER = ApiError(0, "NoAnswer", "the connection broke")
QUOTA = ApiError(403, "Forbidden", 'jobs.batch "x" is forbidden: exceeded quota: counts')


def test_the_definition_is_stored_before_the_job_and_the_status_after_it(rig):
    rig.apply(A)
    rig.wait(1)
    writes = [resource for method, resource, _ in rig.calls if method != "GET"]
    assert writes[:3] == ["controllerrevisions", "jobs", "dagruns/status"]


@pytest.mark.parametrize("error", [ApiError(429, "TooManyRequests", "later"), ApiError(500, "", "oops"), QUOTA])
def test_a_refusal_that_may_pass_is_shown_and_waited_out_within_the_same_attempt(rig, error):
    rig.fail("POST", "jobs", *[error] * 5)
    rig.apply(A)
    rig.wait(2)
    assert error.message.split(": ")[-1] in rig.status["nodes"][0]["message"]
    rig.wait(10)
    (row,) = rig.status["nodes"]
    assert ([row["job"]], row["attempt"], row.get("message")) == (rig.jobs, 1, None)


def test_any_other_refusal_fails_the_node_at_once_in_the_servers_words(rig):
    rig.fail("POST", "jobs", ApiError(422, "Invalid", "no such field"))
    rig.apply(A | {"retries": 3})
    rig.wait(10)
    assert (rig.status["primaryFailure"]["reason"], rig.status["message"]) == ("StartFailed", "a failed: no such field")
    assert len(rig.times("POST", "jobs")) == 1


def test_an_unanswered_create_that_took_effect_is_not_sent_again(rig):
    rig.fail("POST", "jobs", NO_ANSWER, takes_effect=True)
    rig.apply(A)
    rig.wait(30)
    assert (len(rig.times("POST", "jobs")), [rig.status["nodes"][0]["job"]]) == (1, rig.jobs)


def test_an_unanswered_create_is_sent_again_only_when_it_can_no_longer_take_effect(rig):
    rig.fail("POST", "jobs", NO_ANSWER)
    rig.apply(A)
    rig.wait(30)
    first, second = rig.times("POST", "jobs")
    assert (second - first >= CALL_LIFETIME, len(rig.jobs)) == (True, 1)


def test_a_missing_claim_is_looked_for_once_for_the_whole_run_and_holds_back_no_other(rig):
    rig.apply(A | {"forEach": 200}, workspace={"claimName": "absent"})
    rig.wait(60)
    rig.apply(A, name="other")
    rig.wait(1)
    assert (len(rig.times("GET", "persistentvolumeclaims")) < 40, len(rig.jobs)) == (True, 1)
    assert all("absent is missing" in row["message"] for row in rig.status["nodes"] if "items" not in row)


def test_a_cancel_does_not_wait_behind_another_run_for_a_full_quota(rig):
    rig.fail("POST", "jobs", *[QUOTA] * 1000)
    for name in ("first", "second", "third", "r"):
        rig.apply(A | {"forEach": 20}, name=name)
    rig.wait(60)
    rig.edit(cancel=True)
    rig.wait(1)
    assert (rig.status["phase"], rig.jobs) == ("Cancelled", [])
