"""A run's ControllerRevisions are ordinary objects, which other tools may label, orphan and delete."""

import pytest

from e2e.harness import node, run
from e2e.harness.steering import ask, conditions, skipped


@pytest.mark.core
def test_an_ended_run_keeps_its_outcome_and_its_rows_when_its_revisions_are_deleted(ns):
    ns.apply(run("r", node("a"), *(skipped(f"s{index}") for index in range(299))))
    before = ns.succeeded("r").status
    ns.kubectl("delete", "controllerrevisions", "--all")
    verdict, _ = ask(ns, "r", "Retry", "a")
    ns.patch("dagrun", "r", retention="1s")
    after = ns.wait_run("r", lambda seen: seen.status["state"]["expired"], "to expire")
    ns.wait_all("jobs", lambda jobs: not jobs, "the Jobs to go")
    for field in ("phase", "message", "counts", "nodes", "nodesTruncated", "waves", "fingerprint", "finishedAt"):
        assert after.status[field] == before[field]
    assert (verdict, conditions(after)) == ("StateLost", {"Accepted", "Finished", "Ready"})


def test_a_revision_can_be_labelled_and_a_run_deleted_without_what_it_owns(ns):
    ns.apply(run("r", node("a")))
    ns.succeeded("r")
    ns.kubectl("label", "controllerrevisions", "--all", "team=data")
    ns.kubectl("delete", "dagrun", "r", "--cascade=orphan")
    left = ns.get("controllerrevisions,jobs")["items"]
    assert [(each["kind"], each["metadata"].get("ownerReferences")) for each in left] == [
        ("ControllerRevision", None),
        ("Job", None),
    ]
