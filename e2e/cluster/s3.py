"""A real S3 server, MinIO, with one bucket: on this machine's loopback, in the native node's network, or in a pod."""

import json
import os
import signal
import socket
import sys
from abc import ABC, abstractmethod
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

from e2e.cluster import images
from e2e.cluster.daemon import Daemon, poll
from e2e.cluster.instance import Cluster
from e2e.cluster.native import Native
from e2e.cluster.native_node import ADDRESS
from e2e.cluster.packages import install_for_linux, install_tools

BUCKET = "pipelines"
CREDENTIALS = {"AWS_ACCESS_KEY_ID": "dagrun", "AWS_SECRET_ACCESS_KEY": "only-for-tests"}
_SETTINGS = {
    "MINIO_ROOT_USER": CREDENTIALS["AWS_ACCESS_KEY_ID"],
    "MINIO_ROOT_PASSWORD": CREDENTIALS["AWS_SECRET_ACCESS_KEY"],
    "MINIO_BROWSER": "off",
    "MINIO_UPDATE": "off",
}
_IMAGE = "localhost/minio:1"
_NAMESPACE = "object-store"


class S3Server(ABC):
    """A server whose files are in a state directory. Its port stays the same when it is started again."""

    endpoint: str
    """Its address for pods."""

    def __init__(self, state: Path, name: str) -> None:
        self._directory = state / name
        (state / "logs").mkdir(exist_ok=True)
        self._directory.mkdir(exist_ok=True)
        if not (record := self._directory / "port").exists():
            with socket.create_server(("127.0.0.1", 0)) as free:
                record.write_text(str(free.getsockname()[1]))
        self._port = int(record.read_text())
        self._relay = Daemon(state, f"{name}-relay")
        self.endpoint = self.external_endpoint = f"http://127.0.0.1:{self._port}"

    @abstractmethod
    def start(self) -> None:
        """Returns when it answers. One that runs already is left as it is."""

    @abstractmethod
    def kill(self) -> None:
        """Ends the server at once. Its objects stay."""

    def close(self) -> None:
        self.kill()
        self._relay.kill()

    def manifests(self, **spec) -> list[dict]:
        """The Secret and the DagStore with which a namespace uses this server."""
        addresses = {"url": f"s3://{BUCKET}", "endpoint": self.endpoint, "externalEndpoint": self.external_endpoint}
        return [
            {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "dagrun-store"}, "stringData": CREDENTIALS},
            {
                "apiVersion": "dagrun.dev/v1alpha1",
                "kind": "DagStore",
                "metadata": {"name": "default"},
                "spec": addresses | spec,
            },
        ]

    def _wait_until_ready(self) -> None:
        def ready() -> bool:
            try:
                build_opener(ProxyHandler({})).open(f"{self.external_endpoint}/minio/health/cluster", timeout=2).close()
            except OSError:
                return False
            return True

        poll(ready, f"the S3 server; see {self._relay.log.parent}", 120)


class LocalServer(S3Server):
    """A process of this machine. With a native cluster it is in the node's network, and ends with that cluster."""

    def __init__(self, state: Path, name: str = "s3", cluster: Native | None = None) -> None:
        super().__init__(state, name)
        self._server = Daemon(state, name)
        self._prefix, self._address = [], f"127.0.0.1:{self._port}"
        if cluster:
            namespaces = f"/proc/{cluster.supervisor.pid}/ns"
            self._prefix = ["nsenter", f"--net={namespaces}/net", f"--pid={namespaces}/pid_for_children"]
            self._address, self.endpoint = f":{self._port}", f"http://{ADDRESS}:{self._port}"

    def start(self) -> None:
        install_tools("minio")
        if self._prefix and not self._relay.pid:
            with socket.create_server(("127.0.0.1", self._port), backlog=1024) as door:
                self._relay.start(
                    [*self._prefix, sys.executable, "-m", __name__, str(door.fileno())], keep=[door.fileno()]
                )
        if not self._server.pid:
            (self._directory / "objects" / BUCKET).mkdir(parents=True, exist_ok=True)
            flags = [f"--address={self._address}", f"--certs-dir={self._directory / 'certificates'}", "--quiet"]
            self._server.start([*self._prefix, "minio", "server", *flags, self._directory / "objects"], env=_SETTINGS)
        self._wait_until_ready()

    def kill(self) -> None:
        self._server.kill()

    def hang(self) -> None:
        """Has it accept connections, and answer none."""
        os.killpg(self._server.pid, signal.SIGSTOP)

    def resume(self) -> None:
        os.killpg(self._server.pid, signal.SIGCONT)


class ServerInCluster(S3Server):
    """A Deployment, which this machine reaches through `kubectl port-forward`."""

    def __init__(self, cluster: Cluster, name: str = "s3") -> None:
        super().__init__(cluster.state, name)
        self._cluster, self._name = cluster, name

    def start(self) -> None:
        cluster, name = self._cluster, self._name
        if not cluster.answers("get", "service", name, f"--namespace={_NAMESPACE}"):
            images.write_image_of(self._directory / "image.tar", _IMAGE, install_for_linux("minio"))
            cluster.import_image(self._directory / "image.tar")
        cluster.kubectl(
            "apply", "--filename=-", input=json.dumps({"apiVersion": "v1", "kind": "List", "items": self._objects()})
        )
        self._kubectl("rollout", "status", f"deployment/{name}", "--timeout=3m")
        self.endpoint = f"http://{self._kubectl('get', 'service', name, '--output=jsonpath={.spec.clusterIP}')}:9000"
        if not self._relay.pid:
            forward = ["kubectl", f"--kubeconfig={cluster.kubeconfig}", f"--namespace={_NAMESPACE}", "port-forward"]
            # kubectl ends when its pod does, and the loop when the cluster has.
            loop = 'while test -e "$0"; do "$@"; sleep 0.5; done'
            self._relay.start(["sh", "-c", loop, cluster.kubeconfig, *forward, f"service/{name}", f"{self._port}:9000"])
        self._wait_until_ready()

    def kill(self) -> None:
        self._kubectl("scale", f"deployment/{self._name}", "--replicas=0")
        self._kubectl("delete", "pods", f"--selector=app={self._name}", "--grace-period=1")

    def _kubectl(self, *arguments: str) -> str:
        return self._cluster.kubectl(f"--namespace={_NAMESPACE}", *arguments)

    def _objects(self) -> list[dict]:
        metadata, labels = {"name": self._name, "namespace": _NAMESPACE}, {"app": self._name}
        folder = f"/var/lib/{_NAMESPACE}/{self._name}"
        container = {
            "name": "minio",
            "image": _IMAGE,
            "args": ["server", "--certs-dir=/certificates", "--quiet", "/objects"],
            "env": [{"name": name, "value": value} for name, value in _SETTINGS.items()],
            "volumeMounts": [{"name": "objects", "mountPath": "/objects"}],
            "readinessProbe": {"tcpSocket": {"port": 9000}, "periodSeconds": 1},
        }
        # The second volume only makes the bucket's folder.
        paths = {"objects": folder, "bucket": f"{folder}/{BUCKET}"}
        volumes = [
            {"name": name, "hostPath": {"path": path, "type": "DirectoryOrCreate"}} for name, path in paths.items()
        ]
        container["volumeMounts"].append({"name": "bucket", "mountPath": "/bucket"})
        pod = {
            "metadata": {"labels": labels},
            "spec": {"containers": [container], "volumes": volumes, "enableServiceLinks": False},
        }
        deployment = {"replicas": 1, "selector": {"matchLabels": labels}, "template": pod}
        return [
            {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": _NAMESPACE}},
            {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata, "spec": deployment},
            {
                "apiVersion": "v1",
                "kind": "Service",
                "metadata": metadata,
                "spec": {"selector": labels, "ports": [{"port": 9000}]},
            },
        ]


def server_for(cluster: Cluster, name: str = "s3") -> S3Server:
    """The server of this name that the cluster's pods can reach. It may have to be started."""
    if isinstance(cluster, Native):
        return LocalServer(cluster.state, name, cluster)
    return ServerInCluster(cluster, name) if cluster.runs_containers else LocalServer(cluster.state, name)


if __name__ == "__main__":
    from e2e.cluster.native_node import relay

    relay(socket.socket(fileno=int(sys.argv[1])))
