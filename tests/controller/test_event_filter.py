import asyncio
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dagrun.controller.watch.event_filter import EventFilter, is_routine

BOUND = {"nodeName": "machine"}
PENDING = {"phase": "Pending"}
SUCCEEDED = {"phase": "Succeeded"}


def line(kind, status, spec=None, change="MODIFIED", **metadata):
    body = {"kind": kind, "metadata": metadata, "spec": spec or {}, "status": status}
    return json.dumps({"type": change, "object": body}, separators=(",", ":")).encode()


ROUTINE = [
    line("Job", {}, change="ADDED"),
    line("Pod", PENDING, BOUND),
    line("Job", {"active": 1}),
    line("Pod", SUCCEEDED, BOUND, ownerReferences=[{}]),
    line("Job", {"conditions": [{"type": "Complete", "status": "True"}], "succeeded": 1}),
]
NEWS = {
    "a new pod": line("Pod", PENDING, BOUND, change="ADDED"),
    "a pod's success": line("Pod", SUCCEEDED, BOUND, ownerReferences=[{}], finalizers=["job-tracking"]),
    "an orphan's success": line("Pod", SUCCEEDED, BOUND),
    "a deleted Job": line("Job", {"active": 1}, change="DELETED"),
    "a Job with a verdict": line("Job", {"conditions": [{"type": "Suspended", "status": "True"}]}),
    "a stopped Job": line("Job", {"active": 1}, annotations={"dagrun.dev/stopped": "Cancel"}),
    "an unschedulable pod": line("Pod", PENDING | {"conditions": [{"type": "PodScheduled", "status": "False"}]}),
    "a pod that its kubelet reports on": line("Pod", PENDING | {"containerStatuses": []}, BOUND),
    "a pod that its kubelet refuses": line("Pod", {"phase": "Failed"}, BOUND, labels=PENDING),
    "a pod that is being deleted": line("Pod", PENDING, BOUND, deletionTimestamp="2030-01-01T00:00:00Z"),
    "a pod that quotes a routine one": line("Pod", {"phase": "Failed"}, annotations={"a": ROUTINE[1].decode()}),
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
