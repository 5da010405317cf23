"""Kubernetes in a Docker container, by kind."""

import hashlib
import json
import subprocess
from pathlib import Path

from e2e.cluster.daemon import poll
from e2e.cluster.instance import Cluster, Options
from e2e.cluster.packages import install_kubernetes, install_tools
from e2e.cluster.tools import ClusterError, call
from e2e.cluster.versions import RELEASES

_MANIFEST = "/etc/kubernetes/manifests/kube-apiserver.yaml"
_PARKED = "/etc/kubernetes/kube-apiserver.parked"


def docker_answers() -> bool:
    try:
        call("docker", "info", timeout=20)
    except (ClusterError, subprocess.TimeoutExpired):
        return False
    return True


class Kind(Cluster):
    launcher = "kind"
    summary = "Kubernetes with real pods, in Docker"

    @staticmethod
    def obstacle() -> str | None:
        return None if docker_answers() else "no Docker engine answers"

    @property
    def name(self) -> str:
        return f"dagrun-{hashlib.sha256(bytes(self.state)).hexdigest()[:8]}"

    def install(self) -> None:
        install_kubernetes(self.version, "client")
        install_tools("helm", "kind")

    def running(self) -> bool:
        return bool(call("docker", "ps", "--quiet", f"--filter=name={self.name}-control-plane").strip())

    def import_image(self, archive: Path) -> None:
        call("kind", "load", "image-archive", archive, f"--name={self.name}")

    def stop_api(self) -> None:
        self._in_node("mv", _MANIFEST, _PARKED)
        poll(lambda: not self.answers("get", "--raw=/version"), "the API server to stop")

    def start_api(self) -> None:
        self._in_node("sh", "-c", f"test -e {_MANIFEST} || mv {_PARKED} {_MANIFEST}")
        self.wait_for("the API server", "get", "--raw=/readyz")

    def _in_node(self, *command: str) -> None:
        call("docker", "exec", f"{self.name}-control-plane", *command)

    def _launch(self, options: Options) -> None:
        patches = [{"kind": "KubeletConfiguration", "maxPods": 250}]
        if options.qps:
            rate = {"extraArgs": {"kube-api-qps": str(options.qps), "kube-api-burst": str(2 * options.qps)}}
            patches.append({"kind": "ClusterConfiguration", "controllerManager": rate, "scheduler": rate})
        config = {
            "apiVersion": "kind.x-k8s.io/v1alpha4",
            "kind": "Cluster",
            "kubeadmConfigPatches": [json.dumps(patch) for patch in patches],
        }
        flags = ["--config=-", f"--image=kindest/node:v{RELEASES[self.version].kind_image}", "--wait=3m"]
        call("kind", "create", "cluster", *self._identity(), *flags, input=json.dumps(config))

    def _destroy(self) -> None:
        call("kind", "delete", "cluster", *self._identity())

    def _identity(self) -> list[str]:
        # Without --kubeconfig, kind would rewrite the user's own.
        return [f"--name={self.name}", f"--kubeconfig={self.kubeconfig}"]
