"""Finds and calls the programs that the launchers and the tests use. packages.py installs them."""

import os
import subprocess
import sys
from pathlib import Path

from e2e.cluster.versions import DEFAULT_VERSION, RELEASES, VERSION_VARIABLE

CHECKOUT = Path(__file__).resolve().parents[2]
TOOLS = CHECKOUT / ".tools"


class ClusterError(Exception):
    """One line that says what is missing or what went wrong."""


def say(line: str) -> None:
    print(line, file=sys.stderr, flush=True)


def wanted_version(default: str = DEFAULT_VERSION) -> str:
    """Returns the version of Kubernetes that the environment asks for."""
    version = os.environ.get(VERSION_VARIABLE) or default
    if version not in RELEASES:
        raise ClusterError(f"there are no tools for Kubernetes {version!r}; KUBERNETES takes {', '.join(RELEASES)}")
    return version


def kubernetes_tools(version: str) -> Path:
    """Returns the directory into which the programs of that version are installed."""
    return TOOLS if version == DEFAULT_VERSION else TOOLS / f"kubernetes-{version}"


def program_directories(version: str) -> list[str]:
    """Returns where this environment's commands, that version's programs and the other tools are."""
    directories = [Path(sys.executable).parent, kubernetes_tools(version) / "bin", TOOLS / "bin"]
    return list(dict.fromkeys(map(str, directories)))


def search_path(version: str | None = None) -> str:
    """Returns PATH with the checkout's programs in front, by default those of the wanted version."""
    return os.pathsep.join([*program_directories(version or wanted_version()), os.environ.get("PATH", os.defpath)])


def call(*command: str | Path, **options) -> str:
    """The command's output. A failure becomes a ClusterError with its last line."""
    environment = {**os.environ, "PATH": search_path(), **options.pop("env", {})}
    try:
        done = subprocess.run(command, capture_output=True, text=True, env=environment, **options)
    except FileNotFoundError:
        raise ClusterError(f"{command[0]} is not installed") from None
    if done.returncode:
        lines = (done.stderr.strip() or done.stdout.strip() or f"exit code {done.returncode}").splitlines()
        raise ClusterError(f"{Path(command[0]).name} failed: {lines[-1].strip()}")
    return done.stdout


def install_crds(kubeconfig: Path, source: Path = CHECKOUT) -> None:
    for step in (["apply", "--server-side", "--force-conflicts"], ["wait", "--for=condition=Established"]):
        call("kubectl", f"--kubeconfig={kubeconfig}", *step, "--filename", source / "crds")
