import asyncio
import time

import pytest

from dagrun.api.base import format_time
from dagrun.client import liveness
from dagrun.client.liveness import Liveness, OperatorMonitor, OperatorState, worst
from dagrun.client.runs import Run
from dagrun.kube.api import ApiError
from tests.client.builders import DROPPED, Script, listing, manifest

DENIED = ApiError(403, "Forbidden", "no")
MISSING = ApiError(404, "NotFound", 'leases.coordination.k8s.io "dagrun" not found')
NAMED = {"state": {"lease": "system/dagrun"}}


class Cluster:
    """Builds the answers of a cluster whose clock is `skew` seconds ahead of the reader's."""

    def __init__(self, skew=0):
        self.now = int(time.time()) + skew

    def ago(self, seconds):
        return format_time(self.now - seconds)

    def lease(self, age, holder="a", operator_skew=0):
        renewal = {"time": self.ago(age), "fieldsV1": {"f:spec": {"f:renewTime": {}}}}
        labelled = {"time": self.ago(0), "fieldsV1": {"f:metadata": {}}}
        spec = {"holderIdentity": holder, "leaseDurationSeconds": 60, "renewTime": self.ago(age - operator_skew)}
        return {"metadata": {"creationTimestamp": self.ago(9999), "managedFields": [renewal, labelled]}, "spec": spec}

    def pod(self, age):
        ended = {"terminated": {"exitCode": 0, "finishedAt": self.ago(age)}}
        metadata = {
            "name": "job-x",
            "creationTimestamp": self.ago(900),
            "labels": {},
            "annotations": {"dagrun.dev/node": "a"},
            "ownerReferences": [{"kind": "Job", "name": "job"}],
        }
        return {"metadata": metadata, "status": {"containerStatuses": [{"name": "main", "state": ended}]}}

    def running(self, **fields):
        return [{"name": "a", "phase": "Running", "job": "job", "admittedAt": self.ago(900), **fields}]

    def judge(self, *answers, age=1000, **status):
        found = manifest(**status)
        found["metadata"]["creationTimestamp"] = self.ago(age)
        script = Script([{"metadata": {"creationTimestamp": self.ago(0)}}, *answers])
        verdicts = asyncio.run(OperatorMonitor(script.client).check([Run.parse(found)]))
        assert script.answers == []
        return verdicts["uid"]


@pytest.mark.parametrize("skew", [-3600, 0, 3600])
@pytest.mark.parametrize("operator_skew", [-3600, 3600])
def test_only_the_api_server_s_clock_decides_whether_a_lease_has_expired(skew, operator_skew):
    cluster = Cluster(skew)
    assert cluster.judge(cluster.lease(3, operator_skew=operator_skew), **NAMED).state == "Working"
    verdict = cluster.judge(cluster.lease(300, operator_skew=operator_skew), **NAMED)
    assert (verdict.state, verdict.cause) == ("Absent", "the last one stopped renewing Lease system/dagrun")
    assert time.time() - verdict.since == pytest.approx(300, abs=60)


def test_a_released_lease_means_no_operator_unless_a_standby_takes_it(monkeypatch):
    monkeypatch.setattr(liveness, "_HANDOVER", 0)
    monkeypatch.setattr(liveness, "_SLACK", 60)
    cluster = Cluster()
    assert cluster.judge(cluster.lease(0, None), cluster.lease(0, "b"), **NAMED).state == "Working"
    assert "released" in cluster.judge(cluster.lease(0, None), cluster.lease(0, None), **NAMED).cause


def test_a_deleted_lease_means_no_operator_since_the_run_s_last_record():
    cluster = Cluster()
    verdict = cluster.judge(MISSING, listing(), nodes=cluster.running(), **NAMED)
    assert verdict.absent
    assert time.time() - verdict.since == pytest.approx(900, abs=60)


@pytest.mark.parametrize(("answers", "status"), [([DENIED], NAMED), ([DROPPED], NAMED), ([], {})])
def test_without_a_lease_to_read_an_operator_is_never_said_to_work_but_an_ended_pod_still_tells(answers, status):
    cluster = Cluster()
    status = status | {"nodes": cluster.running()}
    assert cluster.judge(*answers, DENIED, **status).state == "Unknown"
    assert cluster.judge(*answers, listing(cluster.pod(0)), **status).state == "Unknown"
    verdict = cluster.judge(*answers, listing(cluster.pod(300)), **status)
    assert (verdict.state, verdict.exits) == ("Absent", {"a": 0})


def test_a_lease_that_is_held_does_not_vouch_for_a_run_that_its_holder_no_longer_serves():
    cluster = Cluster()
    assert cluster.judge(cluster.lease(1), listing(cluster.pod(300)), nodes=cluster.running(), **NAMED).absent


@pytest.mark.parametrize(("age", "state"), [(25, "Working"), (300, "Absent")])
def test_a_large_run_s_status_may_be_as_old_as_the_operator_lets_it_get(age, state):
    cluster = Cluster()
    status = {"nodes": cluster.running(), "counts": {"total": 100_000}, **NAMED}
    assert cluster.judge(cluster.lease(1), listing(cluster.pod(age)), **status).state == state


def test_a_pod_whose_end_was_reported_late_is_no_sign_of_a_missing_operator():
    cluster = Cluster()
    nodes = [*cluster.running(), {"name": "b", "phase": "Succeeded", "finishedAt": cluster.ago(0)}]
    assert cluster.judge(cluster.lease(1), listing(cluster.pod(300)), nodes=nodes, **NAMED).state == "Working"


def test_a_node_that_waits_for_its_sidecar_is_no_sign_of_a_missing_operator():
    cluster = Cluster()
    nodes = cluster.running(message="its main container has ended")
    assert cluster.judge(cluster.lease(1), nodes=nodes, **NAMED).state == "Working"


@pytest.mark.parametrize(("age", "state"), [(0, "Unknown"), (300, "Absent")])
def test_a_run_that_stays_unseen_has_no_operator(age, state):
    verdict = Cluster(skew=3600).judge(age=age, observedGeneration=-1, phase=None)
    assert (verdict.state, verdict.unseen) == (state, state == "Absent")


def test_an_ended_run_needs_no_operator_until_it_is_edited():
    script = Script()
    assert asyncio.run(OperatorMonitor(script.client).check([Run.parse(manifest(phase="Failed", **NAMED))])) == {}
    cluster = Cluster()
    assert cluster.judge(cluster.lease(300), phase="Failed", generation=2, observedGeneration=1, **NAMED).absent


def test_a_verdict_on_several_runs_is_the_worst_and_says_whether_some_have_an_operator():
    working, unknown = Liveness(OperatorState.WORKING), Liveness(OperatorState.UNKNOWN)
    earlier, later = (Liveness(OperatorState.ABSENT, since=since) for since in (1, 2))
    assert worst([working, unknown]) == unknown
    assert worst([later, unknown, earlier]) == earlier
    assert worst([working, later]).in_part
