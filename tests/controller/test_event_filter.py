import asyncio
import gzip
import json
from dataclasses import replace
from itertools import groupby
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dagrun.adapters.job_facts import job_fact
from dagrun.adapters.pod_facts import pod_fact
from dagrun.controller.watch.event_filter import EventFilter, is_routine

BOUND = {"nodeName": "machine"}
PENDING = {"phase": "Pending"}
SUCCEEDED = {"phase": "Succeeded"}


def line(kind, status, spec=None, change="MODIFIED", **metadata):
    if kind == "Pod":
        metadata = {"ownerReferences": [{"kind": "Job"}]} | metadata
    metadata = {name: value for name, value in metadata.items() if value is not None}
    body = {"kind": kind, "metadata": metadata, "spec": spec or {}, "status": status}
    return json.dumps({"type": change, "object": body}, separators=(",", ":")).encode()


ROUTINE = [
    line("Job", {}, change="ADDED"),
    line("Pod", PENDING, BOUND),
    line("Job", {"active": 1}),
    line("Pod", SUCCEEDED, BOUND),
    line("Pod", {"observedGeneration": 1} | SUCCEEDED, BOUND),
    line("Job", {"conditions": [{"type": "Complete", "status": "True"}], "succeeded": 1}),
]
NEWS = {
    "a new pod": line("Pod", PENDING, BOUND, change="ADDED"),
    "a pod's success": line("Pod", SUCCEEDED, BOUND, finalizers=["job-tracking"]),
    "an orphan's success": line("Pod", SUCCEEDED, BOUND, ownerReferences=None, labels={"made-by": "Job"}),
    "a deleted Job": line("Job", {"active": 1}, change="DELETED"),
    "a Job with a verdict": line("Job", {"conditions": [{"type": "Suspended", "status": "True"}]}),
    "a Job that is resumed before its controller has noted the suspension": line("Job", {}, generation=2),
    "a stopped Job": line("Job", {"active": 1}, annotations={"dagrun.dev/stopped": "Cancel"}),
    "an unschedulable pod": line("Pod", PENDING | {"conditions": [{"type": "PodScheduled", "status": "False"}]}),
    "a pod that its kubelet reports on": line("Pod", PENDING | {"containerStatuses": []}, BOUND),
    "a pod that its kubelet refuses": line("Pod", {"phase": "Failed"}, BOUND, labels=PENDING),
    "a pod that is being deleted": line("Pod", PENDING, BOUND, deletionTimestamp="2030-01-01T00:00:00Z"),
    "a pod that quotes a routine one": line("Pod", {"phase": "Failed"}, annotations={"a": ROUTINE[1].decode()}),
    "an unbound pod with a label like a field": line("Pod", PENDING, labels=BOUND),
    "a failed Job with a label like a field": line("Job", {"conditions": [{}], "failed": 1}, labels={"succeeded": "x"}),
    "a misshapen Job": line("Job", None),
    "a line that is cut short": ROUTINE[0][:-3],
    "another kind": line("DagRun", PENDING, BOUND),
    "an expired watch": b'{"type":"ERROR","object":{"kind":"Status","code":410}}',
}


@pytest.mark.parametrize("what", NEWS)
def test_news_gets_through(what):
    assert not is_routine(NEWS[what])


class Chunks:
    def __init__(self, chunks):
        self._chunks = chunks

    async def iter_chunked(self, size):
        for chunk in self._chunks:
            yield chunk


@given(st.permutations([*ROUTINE, *NEWS.values()]), st.integers(1, 500))
def test_only_routine_lines_go_however_the_stream_is_cut(lines, size):
    stream = b"".join(each + b"\n" for each in lines)

    async def sift():
        body = Chunks([stream[start : start + size] for start in range(0, len(stream), size)])
        return b"".join([chunk async for chunk in EventFilter(body).iter_chunked(size)])

    assert asyncio.run(sift()).splitlines() == [each for each in lines if each not in ROUTINE]


# e2e/tooling/recording.py has recorded these on clusters with real pods.
RECORDED = Path(__file__).parent / "recorded"
versions = pytest.mark.parametrize("version", ["1.30", "1.34"])
cases = pytest.mark.parametrize("case", ["succeeds", "fails", "cancelled", "missing-image"])


def recorded(version, case):
    return gzip.decompress((RECORDED / version / f"{case}.jsonl.gz").read_bytes()).splitlines()


def facts(lines, kind, read):
    """Each change of what the engine is told of that kind, and whether the object is gone."""
    events = [event for event in map(json.loads, lines) if event["object"]["kind"] == kind]
    return [fact for fact, _ in groupby((read(event["object"]), event["type"] == "DELETED") for event in events)]


@versions
@cases
def test_the_filter_changes_no_fact_of_a_recorded_pod(version, case):
    lines = recorded(version, case)
    told = facts([each for each in lines if not is_routine(each)], "Pod", pod_fact)
    assert told == facts(lines, "Pod", pod_fact)
    assert (told[0][0].live, told[-1][0].live) == (True, False)


@versions
@cases
def test_the_filter_hides_no_fact_of_a_recorded_job_but_the_success_that_its_pod_has_told(version, case):
    created, *lines = recorded(version, case)  # The operator has the first from the answer to its create.
    passed = [created, *(each for each in lines if not is_routine(each))]
    told, true = facts(passed, "Job", job_fact), facts([created, *lines], "Job", job_fact)
    if case == "succeeds":
        assert true.pop() == (replace(true[0][0], succeeded=True, spent=True), False)
        assert facts(passed, "Pod", pod_fact)[-1][0].ending.result == "7\n"
    else:
        assert told[-1][0].spent
    assert told == true


@versions
def test_more_than_half_of_the_events_of_a_node_that_succeeds_are_dropped(version):
    lines = recorded(version, "succeeds")
    dropped = [json.loads(each)["object"] for each in lines if is_routine(each)]
    assert len(dropped) > len(lines) / 2
    assert [body["status"]["phase"] for body in dropped if body["kind"] == "Pod"] == ["Pending", "Succeeded"]


@versions
@cases
def test_neither_the_order_of_fields_nor_their_spacing_matters(version, case):
    for each in recorded(version, case):
        backwards = json.loads(each, object_pairs_hook=lambda pairs: dict(reversed(pairs)))
        assert is_routine(json.dumps(backwards).encode()) == is_routine(each)
