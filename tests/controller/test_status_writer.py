"""The status is written behind the Jobs, and whatever tells the world or destroys evidence comes behind the status."""

from dagrun.kube.api import ApiError
from dagrun.kube.kinds import REVISION, RUN
from tests.controller.rig import NAMESPACE

A = {"name": "a"}
SKIPPED = {"name": "a", "condition": False}
BUSY = ApiError(429, "TooManyRequests", "later")
DENIED = ApiError(403, "Forbidden", "frozen")


def test_a_run_in_which_nothing_happens_is_not_written_again(rig):
    rig.apply(A)
    rig.wait(5)
    written = rig.times("PUT", "dagruns/status")
    rig.wait(600)
    assert (rig.times("PUT", "dagruns/status"), len(written)) == (written, 1)


def test_no_event_is_posted_and_the_run_is_not_deleted_before_its_end_is_stored(rig):
    rig.fail("PUT", "dagruns/status", *[BUSY] * 6)
    rig.apply(SKIPPED, deleteAfter=0)
    rig.wait(3)
    assert (rig.events, rig.status) == ([], {})
    rig.wait(10)
    assert (rig.events, rig.server.all(RUN)) == (["RunStarted", "RunFinished"], [])


def test_the_job_of_a_retry_waits_until_its_answer_is_stored(rig):
    rig.fail("POST", "jobs", DENIED)
    rig.apply(A)
    rig.wait(5)
    rig.fail("PUT", "dagruns/status", *[BUSY] * 6)
    rig.edit(requests=[{"id": "1", "action": "Retry"}])
    rig.wait(3)
    assert rig.jobs == []
    rig.wait(10)
    assert (rig.status["requests"][0]["outcome"], len(rig.jobs)) == ("Accepted", 1)


def test_a_status_that_is_too_large_is_written_again_with_fewer_rows(rig):
    rig.fail("PUT", "dagruns/status", *[ApiError(413, "RequestEntityTooLarge", "too large")] * 4)
    rig.apply(*(SKIPPED | {"name": f"n{index}"} for index in range(200)))
    rig.wait(10)
    assert (rig.status["phase"], rig.status["nodesTruncated"], len(rig.status["state"]["pages"])) == (
        "Succeeded",
        True,
        1,
    )


def test_a_status_that_a_policy_refuses_again_and_again_gives_one_event(rig):
    rig.fail("PUT", "dagruns/status", *[DENIED] * 10)
    rig.apply(A)
    rig.wait(10)
    assert (rig.events, rig.status["message"]) == (["StatusRefused"], "cannot store the run: frozen")
    rig.wait(60)
    assert rig.status["phase"] == "Running"


def test_an_ended_run_that_is_too_large_to_embed_shows_its_outcome_and_stores_its_rows_when_it_may(rig, monkeypatch):
    monkeypatch.setattr("dagrun.controller.runs.status_writer._ROOM", 1000)
    rig.fail("POST", "controllerrevisions", *[DENIED] * 10)
    rig.apply(*(SKIPPED | {"name": f"n{index}"} for index in range(300)))
    rig.wait(10)
    assert (rig.status["phase"], "frozen" in rig.status["message"]) == ("Succeeded", True)
    rig.wait(60)
    assert "frozen" not in rig.status["message"]
    assert all(rig.server.get(REVISION, (NAMESPACE, page)) for page in rig.status["state"]["pages"])
