"""A real control plane from plain binaries, which the native and the simulated launcher share.

Programs run in the state directory and name their files relative to it: a socket's path has at most 108 bytes,
which a deep checkout would pass.
"""

import json
import os
import sys
from collections.abc import Sequence
from pathlib import Path

from e2e.cluster import credentials
from e2e.cluster.daemon import Daemon, poll
from e2e.cluster.instance import Cluster, Options
from e2e.cluster.supervisor import LIFELINE, PROGRAMS

SERVICE_NETWORK = "10.97.0.0/20"
API_SERVICE_ADDRESS = "10.97.0.1"
_ETCD = "unix://etcd:1"  # etcd wants a host and a port, and makes them the name of the socket's file.

Programs = dict[str, list[str]]


def python(module: str) -> list[str]:
    return [sys.executable, "-m", f"e2e.cluster.{module}"]


class ControlPlane(Cluster):
    def __init__(self, state: Path, version: str) -> None:
        super().__init__(state, version)
        self.supervisor = Daemon(self.state, "supervisor")
        self._programs: Programs = {}

    def running(self) -> bool:
        return self.supervisor.pid is not None

    def stop_api(self) -> None:
        (self.state / "apiserver.off").touch()
        poll(lambda: not self.answers("get", "--raw=/version"), "the API server to stop")

    def start_api(self) -> None:
        (self.state / "apiserver.off").unlink(missing_ok=True)
        self.wait_for("the API server", "get", "--raw=/readyz")

    def _destroy(self) -> None:
        self.supervisor.kill()

    def _run(self, programs: Programs) -> None:
        self._programs |= programs
        draft = self.state / "programs.draft"
        draft.write_text(json.dumps(self._programs, indent=2))
        draft.replace(self.state / PROGRAMS)

    def _supervise(self, command: list[str], options: Options, keep: Sequence[int] = ()) -> None:
        # Cores are scarcer than memory here, and Go programs with small heaps spend much of their time collecting.
        env = {"GOGC": "400", "GOMEMLIMIT": "4GiB"}
        if not options.ephemeral:
            self.supervisor.start(command, cwd=self.state, keep=keep, env=env)
            return
        # The writing end is never closed here, so the supervisor reads the end of the pipe when this process is gone.
        lifeline, _ = os.pipe()
        env[LIFELINE] = str(lifeline)
        self.supervisor.start(command, cwd=self.state, keep=[*keep, lifeline], env=env)
        os.close(lifeline)

    def _run_api(self, port: int, address: str, *flags: str) -> None:
        credentials.write(self.state, port, ["127.0.0.1", address, API_SERVICE_ADDRESS])
        etcd = [
            "etcd",
            "--data-dir=etcd-data",
            "--unsafe-no-fsync",
            f"--listen-client-urls={_ETCD}",
            f"--advertise-client-urls={_ETCD}",
            "--listen-peer-urls=unix://etcd:2",
            f"--quota-backend-bytes={8 << 30}",
        ]
        apiserver = [
            "kube-apiserver",
            f"--etcd-servers={_ETCD}",
            f"--secure-port={port}",
            f"--advertise-address={address}",
            f"--service-cluster-ip-range={SERVICE_NETWORK}",
            "--authorization-mode=RBAC",
            "--token-auth-file=tokens.csv",
            "--tls-cert-file=server.crt",
            "--tls-private-key-file=server.key",
            "--service-account-issuer=https://kubernetes.default.svc",
            "--service-account-key-file=accounts.key",
            "--service-account-signing-key-file=accounts.key",
            # Off by default, but some clusters have it on: it asks for more permissions to set an owner.
            "--enable-admission-plugins=OwnerReferencesPermissionEnforcement",
            *flags,
        ]
        self._run({"etcd": etcd, "apiserver": apiserver})

    def _run_controllers(self, options: Options, *flags: str) -> None:
        common = ["--kubeconfig=kubeconfig", "--leader-elect=false", "--secure-port=0"]
        if options.qps:
            common += [f"--kube-api-qps={options.qps}", f"--kube-api-burst={2 * options.qps}"]
        manager = ["--root-ca-file=ca.crt", "--service-account-private-key-file=accounts.key", *flags]
        manager.append("--flex-volume-plugin-dir=volume-plugins")
        self._run(
            {
                "controller-manager": ["kube-controller-manager", *common, *manager],
                # If it misses the change that makes a pod fit, it looks again after five minutes by default.
                "scheduler": ["kube-scheduler", *common, "--pod-max-in-unschedulable-pods-duration=5s"],
                "provisioner": python("provisioner"),
            }
        )
