"""What every launcher offers. All that belongs to one cluster is in its state directory."""

import json
import shutil
from abc import ABC, abstractmethod
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import ClassVar

from e2e.cluster.daemon import Daemon, poll
from e2e.cluster.tools import ClusterError, call, search_path

RECORD = "cluster.json"
FAKE_GPU = "example.com/gpu"
FAKE_GPUS_PER_NODE = 8


@dataclass(frozen=True)
class Options:
    qps: int | None = None
    """The request rate of the controller manager and the scheduler, where it is not Kubernetes' default."""
    ephemeral: bool = False
    """The cluster ends with the process that started it, even if that one is killed."""


class Cluster(ABC):
    launcher: ClassVar[str]
    summary: ClassVar[str]
    runs_containers: ClassVar[bool] = True

    def __init__(self, state: Path, version: str) -> None:
        self.state = state.resolve()
        self.version = version
        """The version of Kubernetes, such as 1.34."""
        self.kubeconfig = self.state / "kubeconfig"
        self.operator = Daemon(self.state, "operator")
        """The demo's operator, which ends with the cluster."""

    @staticmethod
    @abstractmethod
    def obstacle() -> str | None:
        """Why this launcher cannot work on this machine."""

    @abstractmethod
    def install(self) -> None: ...

    @abstractmethod
    def running(self) -> bool: ...

    @abstractmethod
    def import_image(self, archive: Path) -> None:
        """Makes the images of a Docker or OCI archive available to pods."""

    @abstractmethod
    def stop_api(self) -> None:
        """Kills the API server. etcd keeps its data, and containers go on."""

    @abstractmethod
    def start_api(self) -> None:
        """Returns when the API server is ready again."""

    @abstractmethod
    def _launch(self, options: Options) -> None:
        """Returns when pods can be scheduled."""

    @abstractmethod
    def _destroy(self) -> None:
        """Also cleans up after a cluster that started only in part, or that has died."""

    def up(self, options: Options) -> None:
        (self.state / "logs").mkdir(parents=True)
        self.state.chmod(0o700)
        record = {"launcher": self.launcher, "version": self.version, **asdict(options)}
        (self.state / RECORD).write_text(json.dumps(record))
        try:
            self._launch(options)
            self.wait_for("the default service account", "get", "serviceaccount", "default")
            self._advertise_fake_gpus()
        except BaseException:
            self._destroy()  # The logs stay, until the next `up` or `down`.
            raise

    def down(self) -> None:
        self.operator.kill()
        self._destroy()
        shutil.rmtree(self.state)

    def kubectl(self, *arguments: str, **options) -> str:
        own = [f"--kubeconfig={self.kubeconfig}", f"--cache-dir={self.state / 'cache'}"]
        return call("kubectl", *own, *arguments, env={"PATH": search_path(self.version)}, **options)

    def answers(self, *arguments: str) -> bool:
        try:
            self.kubectl("--request-timeout=5s", *arguments)
        except ClusterError:
            return False
        return True

    def wait_for(self, what: str, *arguments: str) -> None:
        """Waits until kubectl succeeds with these arguments."""

        def ready() -> bool:
            if not self.running():
                raise ClusterError(f"the cluster ended while waiting for {what}; see {self.state / 'logs'}")
            return self.answers(*arguments)

        poll(ready, f"{what}; see {self.state / 'logs'}")

    def _advertise_fake_gpus(self) -> None:
        gpus = {FAKE_GPU: str(FAKE_GPUS_PER_NODE)}
        patch = json.dumps({"status": {"capacity": gpus, "allocatable": gpus}})
        self.kubectl("patch", *self.kubectl("get", "nodes", "-o=name").split(), "--subresource=status", "-p", patch)
