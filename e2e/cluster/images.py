"""Builds images from this machine's static programs. The native cluster can pull none, so it starts with two."""

import hashlib
import io
import json
import tarfile
from pathlib import Path

from e2e.cluster.packages import architecture
from e2e.cluster.tools import call

BUSYBOX = "busybox:1.36"
SANDBOX = "localhost/sandbox:1"
_COMMANDS = {BUSYBOX: ["sh"], SANDBOX: ["sh", "-c", "trap exit TERM; sleep 3650d & wait"]}


def write_archive(path: Path, busybox: Path) -> None:
    """Both images, which share their one layer, as `docker save` would write them."""
    layer = _file_system(busybox)
    base = {
        "os": "linux",
        "architecture": architecture(),
        "rootfs": {"type": "layers", "diff_ids": ["sha256:" + hashlib.sha256(layer).hexdigest()]},
    }
    index = []
    with tarfile.open(path, "w") as archive:
        _add(archive, "layer", layer)
        for name, command in _COMMANDS.items():
            config = base | {"config": {"Cmd": command, "Env": ["PATH=/usr/local/bin:/usr/bin:/bin"]}}
            index.append({"RepoTags": [name], "Config": f"config-{len(index)}", "Layers": ["layer"]})
            _add(archive, index[-1]["Config"], json.dumps(config).encode())
        _add(archive, "manifest.json", json.dumps(index).encode())


def write_image_of(path: Path, name: str, program: Path, user: str = "") -> None:
    """An image that has nothing but this static program, which is its entrypoint."""
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode="w") as files:
        _add(files, program.name, program.read_bytes(), mode=0o755)
    layer = content.getvalue()
    config = {
        "os": "linux",
        "architecture": architecture(),
        "rootfs": {"type": "layers", "diff_ids": ["sha256:" + hashlib.sha256(layer).hexdigest()]},
        "config": {"Entrypoint": [f"/{program.name}"], "User": user},
    }
    with tarfile.open(path, "w") as archive:
        _add(archive, "layer", layer)
        _add(archive, "config", json.dumps(config).encode())
        _add(
            archive,
            "manifest.json",
            json.dumps([{"RepoTags": [name], "Config": "config", "Layers": ["layer"]}]).encode(),
        )


def _file_system(busybox: Path) -> bytes:
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode="w") as archive:
        for directory in ("bin", "etc", "root", "usr", "usr/bin"):
            _add(archive, directory, type=tarfile.DIRTYPE, mode=0o755)
        _add(archive, "tmp", type=tarfile.DIRTYPE, mode=0o1777)
        _add(archive, "etc/passwd", b"root:x:0:0::/root:/bin/sh\nnobody:x:65534:65534::/:/bin/false\n")
        _add(archive, "bin/busybox", busybox.read_bytes(), mode=0o755)
        commands = [f"bin/{name}" for name in call(busybox, "--list").split() if name != "busybox"]
        for command in [*commands, "usr/bin/env"]:
            _add(archive, command, type=tarfile.SYMTYPE, linkname="/bin/busybox")
    return content.getvalue()


def _add(archive: tarfile.TarFile, name: str, data: bytes = b"", **attributes) -> None:
    member = tarfile.TarInfo(name)
    for attribute, value in {"size": len(data), **attributes}.items():
        setattr(member, attribute, value)
    archive.addfile(member, io.BytesIO(data))
