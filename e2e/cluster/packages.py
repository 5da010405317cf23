"""Installs the programs that the launchers and the tests use.

They go into .tools/: from conda-forge, or where that has no build of Kubernetes, from Kubernetes' own releases. Only
what must be part of the system comes through apt.
"""

import fcntl
import hashlib
import os
import platform
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.request import urlopen

from e2e.cluster.tools import TOOLS, ClusterError, call, kubernetes_tools, say, search_path
from e2e.cluster.versions import RELEASES

KUBERNETES_RELEASES = "https://dl.k8s.io/release"

# The packages of Kubernetes on conda-forge, and the programs that are needed of each.
_KUBERNETES = {
    "client": ["kubectl"],
    "server": ["kube-apiserver", "kube-controller-manager", "kube-scheduler"],
    "node": ["kubelet", "kube-proxy"],
}
_CONDA_FORGE_HAS_KUBERNETES = {"linux/amd64", "darwin/arm64"}
_CONDA_FORGE_HAS_ETCD = {"linux/amd64", "darwin/amd64"}
# For each tool, a file that shows it is installed, and its package.
_TOOLS = {
    "actionlint": ("bin/actionlint", "actionlint"),
    "cni": ("lib/cni/bridge", "cni-plugins"),
    "etcd": ("bin/etcd", "etcd"),
    "helm": ("bin/helm", "kubernetes-helm"),
    "kind": ("bin/kind", "kubernetes-kind=0.31"),
    "minio": ("bin/minio", "minio-server"),
    "rclone": ("bin/rclone", "rclone"),
}
# For each program, its package. The native launcher makes an image of busybox, which must be static for that.
_FROM_DEBIAN = {"busybox": "busybox-static", "chromium": "chromium", "buildah": "buildah", "mmdebstrap": "mmdebstrap"}
_APT = ("apt-get", "-qq", "-y", "-o", "DPkg::Lock::Timeout=300")


def architecture() -> str:
    """Returns this machine's architecture as Go and container images name it."""
    return {"x86_64": "amd64", "aarch64": "arm64"}.get(platform.machine(), platform.machine())


def system() -> str:
    return f"{platform.system().lower()}/{architecture()}"


def install_kubernetes(version: str, *parts: str) -> None:
    """Installs the client, the server or the node programs of that version, beside those of other versions."""
    prefix, release = kubernetes_tools(version), RELEASES[version].programs
    if system() in _CONDA_FORGE_HAS_KUBERNETES:
        _from_conda_forge(prefix, {f"bin/{_KUBERNETES[part][0]}": f"kubernetes-{part}={release}" for part in parts})
        return
    for program in (program for part in parts for program in _KUBERNETES[part]):
        _download(f"{KUBERNETES_RELEASES}/v{release}/bin/{system()}/{program}", prefix / "bin" / program)


def install_tools(*tools: str) -> None:
    _from_conda_forge(TOOLS, dict(_TOOLS[tool] for tool in tools))


def install_for_linux(tool: str) -> Path:
    """Installs the Linux build of a tool that needs no library, for a container, and returns the program."""
    file, package = _TOOLS[tool]
    if platform.system() == "Linux":
        install_tools(tool)
        return TOOLS / file
    subdir = {"amd64": "linux-64", "arm64": "linux-aarch64"}[architecture()]
    _from_conda_forge(TOOLS / "linux", {file: f"conda-forge/{subdir}::{package}"}, "--no-deps")
    return TOOLS / "linux" / file


def install_etcd() -> None:
    if system() in _CONDA_FORGE_HAS_ETCD:
        install_tools("etcd")
    else:
        from_apt({"etcd": "etcd-server" if platform.system() == "Linux" else "etcd"})


def install_python(version: str) -> Path:
    """Installs that version of Python, and returns its interpreter."""
    prefix = TOOLS / f"python-{version}"
    _from_conda_forge(prefix, {"bin/python": f"python={version}"})
    return prefix / "bin" / "python"


def install_for_tests(version: str) -> None:
    install_kubernetes(version, "client")
    install_tools("helm", "actionlint", "minio")
    # Elsewhere, also on Ubuntu, these packages are missing or are something else.
    if _can_use_apt() and platform.freedesktop_os_release().get("ID") == "debian":
        from_apt(_FROM_DEBIAN)
    # Debian 12 has both programs in the package prometheus. conda-forge's package has no promtool.
    for program in ("prometheus", "promtool"):
        if shutil.which("apt-get") and not _installed(program):
            try:
                _unpack_from_apt(program)
            except ClusterError as error:
                say(str(error))
    for program in ("busybox", "chromium", "prometheus", "promtool"):
        if not _installed(program):
            say(f"{program} is not installed, so its tests will be skipped, or under CI fail.")


def from_apt(packages: dict[str, str]) -> None:
    """Installs the packages, given by a program of each, whose program is not on PATH."""
    missing = [package for program, package in packages.items() if not shutil.which(program)]
    if not missing:
        return
    if not _can_use_apt():
        raise ClusterError(f"install these packages with your system's package manager: {' '.join(missing)}")
    say(f"Installing with apt: {' '.join(missing)}")
    call(*_APT, "update")
    call(*_APT, "install", "--no-install-recommends", *missing, env={"DEBIAN_FRONTEND": "noninteractive"})


def _installed(program: str) -> bool:
    return shutil.which(program, path=search_path()) is not None


def _can_use_apt() -> bool:
    return os.geteuid() == 0 and shutil.which("apt-get") is not None


@contextmanager
def _one_at_a_time() -> Iterator[None]:
    """Keeps clusters that start side by side from installing into .tools/ at once."""
    TOOLS.mkdir(exist_ok=True)
    with (TOOLS / "install.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def _from_conda_forge(prefix: Path, packages: dict[str, str], *flags: str) -> None:
    """Installs the packages, given by a file of each, whose file is not in the prefix."""

    def missing() -> list[str]:
        return [package for file, package in packages.items() if not (prefix / file).exists()]

    if not missing():
        return
    installer = next(filter(shutil.which, ["micromamba", "mamba", "conda"]), None)
    if installer is None:
        raise ClusterError(f"install micromamba (or mamba or conda), which fetches {', '.join(missing())}")
    with _one_at_a_time():
        if names := missing():
            say(f"Installing into {prefix.relative_to(TOOLS.parent)}/: {' '.join(names)}")
            # This makes the directory an environment. `create` would refuse one that holds other files already.
            (prefix / "conda-meta").mkdir(parents=True, exist_ok=True)
            (prefix / "conda-meta" / "history").touch()
            call(
                installer,
                "install",
                "-y",
                "-q",
                "-p",
                prefix,
                "--override-channels",
                "-c",
                "conda-forge",
                *flags,
                *names,
            )


def _download(url: str, program: Path) -> None:
    """Fetches a program of a Kubernetes release, and checks it against the checksum that is published beside it."""
    with _one_at_a_time():
        if program.exists():
            return
        say(f"Downloading {url}")
        try:
            with urlopen(url, timeout=120) as file, urlopen(f"{url}.sha256", timeout=120) as checksum:
                content, expected = file.read(), checksum.read().strip()
        except OSError as error:
            raise ClusterError(f"cannot download {url}: {error}") from None
        if hashlib.sha256(content).hexdigest().encode() != expected:
            raise ClusterError(f"{url} does not match its checksum")
        program.parent.mkdir(parents=True, exist_ok=True)
        draft = program.with_suffix(".draft")
        draft.write_bytes(content)
        draft.chmod(0o755)
        draft.replace(program)


def _unpack_from_apt(package: str) -> None:
    """Copies the programs of a package into .tools/. To install it would need root, and would start its service."""
    say(f"Unpacking into .tools/: {package}")
    if _can_use_apt():
        call(*_APT, "update")
    with _one_at_a_time(), tempfile.TemporaryDirectory() as directory:
        call(*_APT, "download", package, cwd=directory)
        call("dpkg-deb", "--extract", *Path(directory).glob("*.deb"), directory)
        shutil.copytree(Path(directory, "usr", "bin"), TOOLS / "bin", dirs_exist_ok=True)
