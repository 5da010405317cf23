"""`make demo`: a cluster, the operator, and one example with live progress. Cluster and operator stay running.

`make demo-data` adds an S3 server and a DagStore, and runs an example twice: the second time from the cache.
"""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path

from e2e.cluster import launchers
from e2e.cluster.daemon import poll
from e2e.cluster.instance import Cluster
from e2e.cluster.s3 import server_for
from e2e.cluster.tools import CHECKOUT, ClusterError, install_crds, say, search_path
from e2e.cluster.versions import VERSION_VARIABLE
from e2e.harness import image

EXAMPLE = "examples/lanes.yaml"
RUN = "lanes"

NEXT_STEPS = f"""
The cluster and the operator are still running. To go on:

  eval "$(make -s cluster-env)"
  kubectl get dagruns,dagquotas,jobs
  kubectl describe dagrun {RUN}
  dagrun logs {RUN}
  dagrun ui

To stop both: make cluster-down"""


DATA_EXAMPLE = "examples/data/map-reduce.yaml"
DATA_RUNS = ("words", "words-again")
NEXT_STEPS_WITH_DATA = f"""
The cluster, the operator and the S3 server are still running. To go on:

  eval "$(make -s cluster-env)"
  dagrun get {DATA_RUNS[1]}
  dagrun artifacts {DATA_RUNS[0]} --out results
  kubectl delete dagrun {DATA_RUNS[0]} && dagrun logs {DATA_RUNS[0]}
  dagrun list --archived
  dagrun ui

To stop all three: make cluster-down"""


def provide_store(cluster: Cluster) -> None:
    """Gives the namespace `default` a DagStore with an archive, and the cluster the helper's image."""
    if not cluster.runs_containers:
        raise ClusterError("the simulated cluster runs no container, so nothing could use a store")
    if obstacle := image.obstacle():
        raise ClusterError(obstacle)
    say("Building dagrun's image, for the helper in each pod. The first time, this takes a few minutes.")
    image.provide(cluster)
    server = server_for(cluster)
    server.start()
    objects = {"apiVersion": "v1", "kind": "List", "items": server.manifests(archive=True)}
    cluster.kubectl("apply", "--filename=-", input=json.dumps(objects))
    cluster.kubectl("wait", "dagstore/default", "--for=condition=Ready", "--timeout=60s")
    say(f"An S3 server answers at {server.external_endpoint}, and the DagStore default names it.\n")


def start_operator(cluster: Cluster) -> None:
    operator = cluster.operator
    if operator.pid:
        return
    operator.log.unlink(missing_ok=True)
    operator.start(
        ["dagrun", "operator"], env={"KUBECONFIG": str(cluster.kubeconfig), "DAGRUN_HELPER_IMAGE": image.NAME}
    )

    def leads() -> bool:
        if not operator.pid:
            last_line = operator.log.read_text().strip().rpartition("\n")[2]
            raise ClusterError(f"the operator ended with {last_line!r}; see {operator.log}")
        return "leading" in operator.log.read_text()

    poll(leads, f"the operator; see {operator.log}")


def main(state: Path, with_data: bool) -> int:
    cluster = launchers.start(state)
    os.environ[VERSION_VARIABLE] = cluster.version
    install_crds(cluster.kubeconfig)
    start_operator(cluster)
    say(f"The CRDs are installed, and the operator logs to {os.path.relpath(cluster.operator.log)}.\n")
    runs, commands = [RUN], [["kubectl", "apply", "-f", EXAMPLE], ["dagrun", "watch", RUN]]
    if with_data:
        provide_store(cluster)
        runs, commands = (
            DATA_RUNS,
            [["dagrun", "submit", DATA_EXAMPLE, "--name", name, "--watch"] for name in DATA_RUNS],
        )
    # Applying the same run again would run nothing.
    cluster.kubectl("delete", "dagruns", *runs, "--ignore-not-found", "--cascade=foreground")
    environment = {**os.environ, "KUBECONFIG": str(cluster.kubeconfig), "PATH": search_path()}
    try:
        for command in commands:
            say(f"$ {' '.join(command)}")
            if code := subprocess.run(command, cwd=CHECKOUT, env=environment).returncode:
                return code
        return 0
    finally:
        say(NEXT_STEPS_WITH_DATA if with_data else NEXT_STEPS)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m e2e.demo")
    parser.add_argument("state", nargs="?", type=Path, default=launchers.DEFAULT_STATE, help="the cluster's directory")
    parser.add_argument("--data", action="store_true", help="with an S3 server and a DagStore")
    options = parser.parse_args()
    try:
        sys.exit(main(options.state, options.data))
    except ClusterError as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
