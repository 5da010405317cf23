"""Provides the cluster of one pytest run, which its workers share."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from e2e.cluster import launchers
from e2e.cluster.instance import Cluster, Options
from e2e.cluster.packages import install_kubernetes, install_tools
from e2e.cluster.tools import ClusterError, call, install_crds, wanted_version
from e2e.cluster.versions import VERSION_VARIABLE

_QPS = 200
_POINTERS_TO_OTHER_CLUSTERS = ("KUBERNETES_", "HELM_KUBE", "HELM_NAMESPACE")


@contextmanager
def own_cluster() -> Iterator[Cluster]:
    """Starts a cluster for this process's tests, and stops it afterwards."""
    _remove_leftovers()
    cluster = launchers.start(launchers.STATES / f"e2e-{os.getpid()}", None, Options(_QPS, ephemeral=True))
    try:
        yield cluster
    finally:
        cluster.down()


@contextmanager
def provide(kubeconfig: Path | None, context: str | None) -> Iterator[dict[str, str]]:
    """Where the tests' kubeconfig and the launcher's state are. That kubeconfig knows no other cluster."""
    if context and not kubeconfig:
        raise ClusterError("--context needs --kubeconfig: the tests never read your own kubeconfig")
    if kubeconfig and not kubeconfig.is_file():
        raise ClusterError(f"there is no kubeconfig at {kubeconfig}")
    with ExitStack() as stack:
        kubeconfig = kubeconfig or stack.enter_context(own_cluster()).kubeconfig
        state = kubeconfig.resolve().parent
        # The tests use the kubectl of the cluster's own version, and start their further clusters at that version.
        launched = launchers.find(state)
        version = os.environ[VERSION_VARIABLE] = launched.version if launched else wanted_version()
        install_kubernetes(version, "client")
        install_tools("helm")
        private = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="dagrun-e2e-"))) / "kubeconfig"
        view = ["config", "view", "--minify", "--flatten", "--output=json", f"--context={context or ''}"]
        private.write_text(call("kubectl", f"--kubeconfig={kubeconfig}", *view))
        confine(private)
        install_crds(private)
        yield {"kubeconfig": str(private), "state": str(state), "version": version}


def confine(kubeconfig: Path | None) -> None:
    """From here on this process and all that it starts can find only this cluster, or none."""
    for variable in [name for name in os.environ if name.startswith(_POINTERS_TO_OTHER_CLUSTERS)]:
        del os.environ[variable]
    os.environ["KUBECONFIG"] = str(kubeconfig or os.devnull)
    if kubeconfig:
        os.environ["KUBECACHEDIR"] = str(kubeconfig.parent / "cache")


def _remove_leftovers() -> None:
    """The clusters of test runs that were killed."""
    for state in launchers.STATES.glob("e2e-[0-9]*"):
        try:
            os.kill(int(state.name.removeprefix("e2e-")), 0)
        except ProcessLookupError:
            if cluster := launchers.find(state):
                cluster.down()
