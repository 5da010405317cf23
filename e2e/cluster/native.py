"""One real node with real pods, without Docker.

Everything runs in process, mount, network and cgroup namespaces of its own. The machine sees one loopback port, pods
have no route out and no DNS, and killing the supervisor ends every container.
"""

import hashlib
import json
import os
import shlex
import shutil
import socket
import subprocess
import sys
from pathlib import Path

from e2e.cluster import cgroups, images
from e2e.cluster.control_plane import ControlPlane, python
from e2e.cluster.daemon import poll
from e2e.cluster.instance import Options
from e2e.cluster.native_node import ADDRESS, BRIDGE, HIDDEN, NAME, POD_NETWORK
from e2e.cluster.packages import from_apt, install_etcd, install_kubernetes, install_tools
from e2e.cluster.tools import CHECKOUT, TOOLS, ClusterError, call

_UNSHARE = ["unshare", "--fork", "--kill-child", "--pid", "--mount-proc", "--net", "--uts", "--ipc"]
_DEBIAN = {"containerd": "containerd", "runc": "runc", "ip": "iproute2", "iptables": "iptables"}

_KUBELET = {
    "apiVersion": "kubelet.config.k8s.io/v1beta1",
    "kind": "KubeletConfiguration",
    "containerRuntimeEndpoint": "unix:///run/containerd/containerd.sock",
    "authentication": {"webhook": {"enabled": False}, "x509": {"clientCAFile": "ca.crt"}},
    "authorization": {"mode": "AlwaysAllow"},
    "maxPods": 250,
    "resolvConf": "",
    "volumePluginDir": "/var/lib/kubelet/volume-plugins",
    # The machine is not the kubelet's own: swap may be on, the disk nearly full, and some kernel settings locked.
    "failSwapOn": False,
    "evictionHard": {"nodefs.available": "0%"},
    "imageGCHighThresholdPercent": 100,
    "oomScoreAdj": 0,
    "makeIPTablesUtilChains": False,
    "featureGates": {"KubeletInUserNamespace": True},
}

_CONTAINERD = """\
version = 2

[plugins."io.containerd.internal.v1.opt"]
path = "/var/lib/containerd-opt"

[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = {sandbox}
cni = {{ conf_dir = {networks}, bin_dir = {plugins} }}
disable_apparmor = true
restrict_oom_score_adj = true
"""


def isolated(groups: list[Path], command: list[str]) -> list[str]:
    """Returns a command that runs this one as process 1 of new namespaces, whose root cgroups are these groups.

    The first `unshare` stays behind to wait, so only its child joins the groups. Under cgroup v2, a group that holds a
    process cannot hand controllers down, and process 1 could not move a process that it cannot see.
    """
    joins = [f"echo 0 >{shlex.quote(str(group / 'cgroup.procs'))}" for group in groups]
    return [*_UNSHARE, "sh", "-ec", "; ".join([*joins, 'exec unshare --cgroup "$@"']), "sh", *command]


class Native(ControlPlane):
    launcher = "native"
    summary = "Kubernetes with real pods, in Linux namespaces of its own"

    @staticmethod
    def obstacle() -> str | None:
        if sys.platform != "linux":
            return "this is not Linux"
        if os.geteuid() != 0:
            return "this user is not root"
        if not os.access(cgroups.ROOT, os.W_OK):
            return f"{cgroups.ROOT} is read-only"
        probe = [*_UNSHARE, "--cgroup", "true"]
        if not shutil.which("unshare") or subprocess.run(probe, capture_output=True).returncode:
            return "Linux namespaces cannot be made here"
        return None

    def install(self) -> None:
        for path in (CHECKOUT, self.state):
            if covered := next(filter(path.is_relative_to, HIDDEN), None):
                raise ClusterError(f"{path} is under {covered}, which the native cluster hides; move it elsewhere")
        from_apt({**_DEBIAN, "busybox": "busybox-static"})
        if subprocess.run(["ldd", shutil.which("busybox")], capture_output=True).returncode == 0:
            raise ClusterError("the machine's busybox is not static, so no image can hold it; install busybox-static")
        install_kubernetes(self.version, "client", "server", "node")
        install_etcd()
        install_tools("helm", "cni")

    def import_image(self, archive: Path) -> None:
        with archive.open("rb") as content:
            self.in_node("ctr", "--namespace=k8s.io", "images", "import", "-", stdin=content)

    def in_node(self, *command: str, **options) -> str:
        """Runs a command of the machine in the node's namespaces, where pods and Services can be reached."""
        namespaces = f"/proc/{self.supervisor.pid}/ns"
        entered = [f"--mount={namespaces}/mnt", f"--net={namespaces}/net", f"--pid={namespaces}/pid_for_children"]
        return call("nsenter", *entered, *command, **options)

    def _launch(self, options: Options) -> None:
        self._configure()
        groups = cgroups.create(f"dagrun-{hashlib.sha256(bytes(self.state)).hexdigest()[:8]}")
        (self.state / "cgroups.json").write_text(json.dumps([str(group) for group in groups]))
        # A socket stays in the network where it was made, so the node can serve the machine's loopback through it.
        with socket.create_server(("127.0.0.1", 0), backlog=1024) as door:
            self._run_api(
                door.getsockname()[1],
                ADDRESS,
                "--kubelet-preferred-address-types=InternalIP",
                "--kubelet-client-certificate=server.crt",
                "--kubelet-client-key=server.key",
            )
            self._run({"containerd": ["containerd", "--config=containerd.toml"]})
            node = isolated(groups, [*python("native_node"), str(door.fileno())])
            self._supervise(node, options, [door.fileno()])
        images.write_archive(self.state / "images.tar", Path(shutil.which("busybox")))
        self.wait_for("the API server", "get", "--raw=/readyz")
        poll(Path(f"/proc/{self.supervisor.pid}/root/run/containerd/containerd.sock").exists, "containerd")
        self.import_image(self.state / "images.tar")
        self._run_controllers(options)
        # The zeros keep kube-proxy away from connection tracking settings, some of which are the whole machine's.
        untouched = ["max-per-core", "tcp-timeout-established", "tcp-timeout-close-wait"]
        proxy = [f"--cluster-cidr={POD_NETWORK}", *(f"--conntrack-{setting}=0" for setting in untouched)]
        self._run(
            {
                "kubelet": ["kubelet", "--kubeconfig=kubeconfig", "--config=kubelet.json", f"--node-ip={ADDRESS}"],
                "proxy": ["kube-proxy", "--kubeconfig=kubeconfig", *proxy],
            }
        )
        self.wait_for("the node", "wait", f"node/{NAME}", "--for=condition=Ready", "--timeout=4s")

    def _configure(self) -> None:
        networks = self.state / "networks"
        networks.mkdir()
        addresses = {"type": "host-local", "ranges": [[{"subnet": POD_NETWORK, "gateway": ADDRESS}]]}
        bridge = {"type": "bridge", "bridge": BRIDGE, "isDefaultGateway": True, "hairpinMode": True, "ipam": addresses}
        (networks / "pods.conflist").write_text(json.dumps({"cniVersion": "1.0.0", "name": NAME, "plugins": [bridge]}))
        values = {"sandbox": images.SANDBOX, "networks": networks, "plugins": TOOLS / "lib" / "cni"}
        quoted = {key: json.dumps(str(value), ensure_ascii=False) for key, value in values.items()}
        (self.state / "containerd.toml").write_text(_CONTAINERD.format(**quoted))
        (self.state / "kubelet.json").write_text(json.dumps(_KUBELET))

    def _destroy(self) -> None:
        super()._destroy()
        if (record := self.state / "cgroups.json").exists():
            cgroups.remove([Path(group) for group in json.loads(record.read_text())])
