"""A real control plane whose kubelet is simulated. It needs no privileges, and it runs no container."""

import socket
from pathlib import Path

from e2e.cluster.control_plane import ControlPlane, python
from e2e.cluster.instance import Options
from e2e.cluster.packages import install_etcd, install_kubernetes, install_tools, system
from e2e.cluster.tools import ClusterError

NODES = [f"simulated-{index}" for index in range(10)]


class Simulated(ControlPlane):
    launcher = "simulated"
    summary = "a real control plane with a simulated kubelet, which runs NO container"
    runs_containers = False

    @staticmethod
    def obstacle() -> str | None:
        return "no API server is published for an Intel Mac" if system() == "darwin/amd64" else None

    def install(self) -> None:
        install_kubernetes(self.version, "client", "server")
        install_etcd()
        install_tools("helm")

    def import_image(self, archive: Path) -> None:
        raise ClusterError("the simulated cluster runs no container, so it takes no image")

    def _launch(self, options: Options) -> None:
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        # The nodes send no heartbeat, so nothing may wait for one or judge them by it.
        flags = ["--disable-admission-plugins=TaintNodesByCondition", "--endpoint-reconciler-type=none"]
        self._run_api(port, "127.0.0.1", "--bind-address=127.0.0.1", *flags)
        self._supervise(python("supervisor"), options)
        self.wait_for("the API server", "get", "--raw=/readyz")
        self._run_controllers(options, "--controllers=*,-node-lifecycle-controller")
        self._run({"kubelet": [*python("simulated_kubelet"), *NODES]})
        self.wait_for("the nodes", "get", "nodes", *NODES)
