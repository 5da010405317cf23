"""`make demo`: a cluster, the operator, and one example with live progress. Cluster and operator stay running."""

import os
import subprocess
import sys
from pathlib import Path

from e2e.cluster import launchers
from e2e.cluster.daemon import poll
from e2e.cluster.instance import Cluster
from e2e.cluster.tools import CHECKOUT, ClusterError, install_crds, say, search_path
from e2e.cluster.versions import VERSION_VARIABLE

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


def start_operator(cluster: Cluster) -> None:
    operator = cluster.operator
    if operator.pid:
        return
    operator.log.unlink(missing_ok=True)
    operator.start(["dagrun", "operator"], env={"KUBECONFIG": str(cluster.kubeconfig)})

    def leads() -> bool:
        if not operator.pid:
            last_line = operator.log.read_text().strip().rpartition("\n")[2]
            raise ClusterError(f"the operator ended with {last_line!r}; see {operator.log}")
        return "leading" in operator.log.read_text()

    poll(leads, f"the operator; see {operator.log}")


def main(state: Path) -> int:
    cluster = launchers.start(state)
    os.environ[VERSION_VARIABLE] = cluster.version
    install_crds(cluster.kubeconfig)
    start_operator(cluster)
    say(f"The CRDs are installed, and the operator logs to {os.path.relpath(cluster.operator.log)}.\n")

    # Applying the same run again would run nothing.
    cluster.kubectl("delete", "dagruns", RUN, "--ignore-not-found", "--cascade=foreground")
    environment = {**os.environ, "KUBECONFIG": str(cluster.kubeconfig), "PATH": search_path()}
    try:
        for command in (["kubectl", "apply", "-f", EXAMPLE], ["dagrun", "watch", RUN]):
            say(f"$ {' '.join(command)}")
            if code := subprocess.run(command, cwd=CHECKOUT, env=environment).returncode:
                return code
        return 0
    finally:
        say(NEXT_STEPS)


if __name__ == "__main__":
    try:
        sys.exit(main(Path(sys.argv[1]) if sys.argv[1:] else launchers.DEFAULT_STATE))
    except ClusterError as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
