"""The simulated kubelet writes what a real one was recorded to write."""

import gzip
import json
from itertools import groupby

import pytest

from e2e.cluster.simulated_kubelet import ACT, Act, act_of
from e2e.harness.needs import not_applicable
from e2e.tooling.recording import NODES, RECORDED, record, version_of

_VARYING = {"hostIP", "ip", "image", "imageID", "containerID"}
_TIMES = {"startTime", "startedAt", "finishedAt", "lastTransitionTime"}
# Kubernetes 1.30 takes these from a pod whose sandbox has stopped, and puts them back with one more write.
_POD_ADDRESSES = {"podIP", "podIPs"}


def shape(value, field=""):
    """The value, with a mark for whatever differs from pod to pod."""
    if isinstance(value, dict):
        return {name: shape(each, name) for name, each in value.items() if name not in _POD_ADDRESSES}
    if isinstance(value, list):
        return [shape(each) for each in value]
    return "..." if value and (field in _VARYING | _TIMES or str(value).startswith("kube-api-access-")) else value


def statuses(events):
    return [event["object"]["status"] for event in events if event["object"]["kind"] == "Pod"]


def writes(events):
    return [status for status, _ in groupby(map(shape, statuses(events)))]


@pytest.fixture
def simulated(launched):
    if launched.runs_containers:
        not_applicable("this cluster's kubelet is real")


@pytest.mark.any_kubelet
@pytest.mark.usefixtures("simulated")
@pytest.mark.parametrize("case", NODES)
def test_a_pod_goes_through_the_statuses_of_a_recorded_one(cluster, ns, case):
    path = RECORDED / version_of(cluster) / f"{case}.jsonl.gz"
    if not path.parent.is_dir():
        not_applicable("nothing was recorded on this version of Kubernetes")
    real, seen = [json.loads(line) for line in gzip.decompress(path.read_bytes()).splitlines()], record(ns, case)
    assert writes(seen) == writes(real)
    assert statuses(seen)[-1].keys() == statuses(real)[-1].keys()


@pytest.mark.parametrize(
    ("words", "act"),
    [
        ("sleep 1; sleep 0.5; exit 3", Act(1.5, 3)),
        ("echo not a result; echo a result >$DAGRUN_RESULT", Act(0, 0, "a result\n")),
        ("""echo 1 >/dev/termination-log; echo '{"a": ">"}' > "$DAGRUN_RESULT\"""", Act(0, 0, '{"a": ">"}\n')),
        (f"echo {'x' * 5000} >$DAGRUN_RESULT; exit 1", Act(0, 1, "x" * 4095 + "\n")),
    ],
    ids=["no message", "a message", "the last message", "a long message"],
)
def test_an_act_is_read_from_shell_words(words, act):
    assert act_of({"metadata": {"annotations": {ACT: words}}, "spec": {"containers": [{}]}}) == act
