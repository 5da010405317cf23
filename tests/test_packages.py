"""The tools of the launchers can be had on every system. Other systems and Kubernetes' download site are imitated."""

import hashlib
import platform
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from e2e.cluster import packages, tools
from e2e.cluster.simulated import Simulated
from e2e.cluster.tools import ClusterError
from e2e.harness import image


@pytest.fixture(autouse=True)
def prefix(tmp_path, monkeypatch):
    """An empty .tools/, and on PATH only a micromamba that notes its arguments."""
    for module in (packages, tools):
        monkeypatch.setattr(module, "TOOLS", tmp_path / ".tools")
    (tmp_path / "micromamba").write_text(f'#!/bin/sh\necho "$@" >>"{tmp_path}/asked"\n')
    (tmp_path / "micromamba").chmod(0o755)
    (tmp_path / "asked").touch()
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.delenv("KUBERNETES", raising=False)
    return tmp_path / ".tools"


@pytest.fixture(autouse=True)
def publish(tmp_path, monkeypatch):
    """Serves releases on loopback, and returns a function that adds a kubectl which prints its own path there."""

    def add(path):
        program = tmp_path / "site" / path / "kubectl"
        program.parent.mkdir(parents=True)
        program.write_text(f"#!/bin/sh\necho {path}\n")
        program.with_suffix(".sha256").write_text(hashlib.sha256(program.read_bytes()).hexdigest())
        return program

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path / "site")) as site:
        threading.Thread(target=site.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setattr(packages, "KUBERNETES_RELEASES", f"http://127.0.0.1:{site.server_port}")
        yield add
        site.shutdown()


def imitate(monkeypatch, system, machine):
    monkeypatch.setattr(platform, "system", lambda: system)
    monkeypatch.setattr(platform, "machine", lambda: machine)


@pytest.mark.parametrize(
    ("system", "machine", "published"), [("Linux", "aarch64", "linux/arm64"), ("Darwin", "x86_64", "darwin/amd64")]
)
def test_kubectl_comes_from_its_release_where_conda_forge_has_none_and_versions_stay_apart(
    monkeypatch, publish, tmp_path, system, machine, published
):
    imitate(monkeypatch, system, machine)
    paths = {"1.30": f"v1.30.3/bin/{published}", "1.34": f"v1.34.3/bin/{published}"}
    for version, path in paths.items():
        publish(path)
        packages.install_kubernetes(version, "client")
    for version, path in paths.items():
        monkeypatch.setenv("KUBERNETES", version)
        assert tools.call("kubectl") == f"{path}\n"
    assert (tmp_path / "asked").read_text() == ""


@pytest.mark.parametrize(("system", "machine"), [("Linux", "x86_64"), ("Darwin", "arm64")])
def test_kubectl_comes_from_conda_forge_where_that_has_it(monkeypatch, prefix, tmp_path, system, machine):
    imitate(monkeypatch, system, machine)
    packages.install_kubernetes("1.30", "client")
    asked = (tmp_path / "asked").read_text()
    assert f"-p {prefix / 'kubernetes-1.30'} " in asked
    assert asked.endswith(" kubernetes-client=1.30.3\n")


def test_a_download_that_is_missing_or_damaged_is_named_and_not_installed(monkeypatch, publish, prefix):
    imitate(monkeypatch, "Linux", "aarch64")
    with pytest.raises(ClusterError, match=r"cannot download .*/linux/arm64/kubectl: HTTP Error 404"):
        packages.install_kubernetes("1.34", "client")
    publish("v1.34.3/bin/linux/arm64").write_text("cut short")
    with pytest.raises(ClusterError, match="does not match its checksum"):
        packages.install_kubernetes("1.34", "client")
    assert not (prefix / "bin" / "kubectl").exists()


@pytest.mark.parametrize("program", ["busybox", "chromium", "helm", "kubectl", "minio", "prometheus"])
def test_a_new_debian_machine_gets_each_program_that_tests_require_before_any_cluster_starts(monkeypatch, program):
    asked = []
    imitate(monkeypatch, "Linux", "x86_64")
    monkeypatch.setattr(platform, "freedesktop_os_release", lambda: {"ID": "debian"})
    monkeypatch.setattr(packages, "_can_use_apt", lambda: True)
    monkeypatch.setattr(packages.shutil, "which", lambda name, path=None: name if name == "apt-get" else None)
    monkeypatch.setattr(packages, "from_apt", asked.extend)
    monkeypatch.setattr(packages, "_unpack_from_apt", asked.append)
    monkeypatch.setattr(packages, "_from_conda_forge", lambda _, files: asked.extend(files))
    packages.install_for_tests("1.34")
    assert program in [name.removeprefix("bin/") for name in asked]


def test_what_a_mac_lacks_for_the_simulated_cluster_is_named(monkeypatch):
    imitate(monkeypatch, "Darwin", "x86_64")
    assert "Intel Mac" in Simulated.obstacle()
    imitate(monkeypatch, "Darwin", "arm64")
    assert Simulated.obstacle() is None
    with pytest.raises(ClusterError, match=r"package manager: etcd$"):
        packages.install_etcd()


def test_where_a_docker_engine_answers_it_builds_the_image_without_root_or_debian(monkeypatch, prefix, tmp_path):
    script = f'#!/bin/sh\necho "$@" >>"{tmp_path}/asked"\n[ "$1" != save ] || echo saved >"${{2#--output=}}"\n'
    (tmp_path / "docker").write_text(script)
    (tmp_path / "docker").chmod(0o755)
    monkeypatch.setattr(image, "_KEPT", prefix / "images")
    assert image.obstacle() is None
    assert image.build().read_text() == "saved\n"
    assert f"build --tag={image.REPOSITORY}:{image.TAG} {tools.CHECKOUT}\n" in (tmp_path / "asked").read_text()
