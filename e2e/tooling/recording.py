"""Records the watch events of one node's Job and pod, for each way in which a node commonly ends.

    python -m e2e.tooling.recording .cluster/default/kubeconfig

writes tests/controller/recorded/VERSION/CASE.jsonl.gz from a cluster with real pods, and applies crds/ to it.
"""

import argparse
import gzip
import json
import re
import tempfile
from contextlib import closing
from pathlib import Path

from e2e.cluster.tools import CHECKOUT
from e2e.harness import held, node, run
from e2e.harness.steering import NEVER_PULLED
from e2e.harness.target import Pool, Target

RECORDED = CHECKOUT / "tests/controller/recorded"
# The containers last long enough for a kubelet, which looks once a second, to see them run.
NODES = {
    "succeeds": node("a", script="sleep 3; echo 7 >/dev/termination-log"),
    "fails": node("a", script="sleep 3; exit 3"),
    "cancelled": held("a"),
    "missing-image": node("a", startTimeout=8, **NEVER_PULLED),
}


def version_of(cluster) -> str:
    server = json.loads(cluster.kubectl("version", "--output=json").stdout)["serverVersion"]
    return ".".join(re.findall(r"\d+", server["gitVersion"])[:2])


def record(ns, case: str) -> list[dict]:
    """Runs the case, and returns the events of its Job and pod in the cluster's order."""
    ns.apply(run(case, NODES[case]))
    if case == "cancelled":
        ns.wait_node(case, "a", "Running")
        ns.patch("dagrun", case, cancel=True)
    job = ns.finished(case).status["nodes"][0]["job"]
    ns.wait("jobs", job, _settled)
    ns.wait_all("pods", lambda pods: all(_released(pod) for pod in pods))
    events = []
    for resource in ("jobs", "pods"):
        changes = [each for each in ns.watch(resource).changes if each.item["metadata"]["name"].startswith(job)]
        for index, change in enumerate(changes):
            kind = "DELETED" if change.deleted else "MODIFIED" if index else "ADDED"
            events.append({"type": kind, "object": change.item})
    return sorted(events, key=lambda event: int(event["object"]["metadata"]["resourceVersion"]))


def _settled(job: dict) -> bool:
    holds = {each["type"] for each in job["status"].get("conditions", ()) if each["status"] == "True"}
    return bool(holds & {"Complete", "Failed", "Suspended"}) and not job["status"].get("terminating")


def _released(pod: dict) -> bool:
    return not pod["metadata"].keys() & {"finalizers", "deletionTimestamp"}


def _for_publishing(events: list[dict]) -> str:
    """Spells the events as the API server does, without the machine's name and address."""
    text = "".join(json.dumps(event, separators=(",", ":")) + "\n" for event in events)
    for field, substitute in (("nodeName", "machine"), ("hostIP", "192.0.2.1")):
        for value in set(re.findall(rf'"{field}":("[^"]+")', text)):
            text = text.replace(value, f'"{substitute}"')
    return text


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("kubeconfig", type=Path)
    kubeconfig = parser.parse_args().kubeconfig.resolve()
    with tempfile.TemporaryDirectory() as scratch, closing(Target(kubeconfig, None, Path(scratch))) as cluster:
        cluster.kubectl("apply", "--server-side", f"--filename={CHECKOUT / 'crds'}")
        cluster.kubectl("wait", "--for=condition=Established", f"--filename={CHECKOUT / 'crds'}")
        directory = RECORDED / version_of(cluster)
        directory.mkdir(parents=True, exist_ok=True)
        with closing(Pool(cluster, 1)) as pool, closing(cluster.open(pool.take())) as ns:
            for case in NODES:
                text = _for_publishing(record(ns, case))
                (directory / f"{case}.jsonl.gz").write_bytes(gzip.compress(text.encode(), mtime=0))


if __name__ == "__main__":
    main()
