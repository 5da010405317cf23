"""Gives the native cluster a control group of its own, which its kubelet sees as the root."""

from pathlib import Path

from e2e.cluster.daemon import poll
from e2e.cluster.tools import ClusterError, call

ROOT = Path("/sys/fs/cgroup")
_KUBELET_NEEDS = {"cpu", "cpuset", "memory", "pids"}


def unified() -> bool:
    return (ROOT / "cgroup.controllers").exists()


def _hierarchies() -> dict[str, str]:
    """For cgroup v1: each mounted set of controllers, and this process's group in it."""
    lines = (line.split(":", 2) for line in Path("/proc/self/cgroup").read_text().splitlines())
    return {controllers: group for _, controllers, group in lines if controllers and _mount_point(controllers).is_dir()}


def _mount_point(controllers: str) -> Path:
    return ROOT / controllers.removeprefix("name=")


def _hand_down_from_root() -> None:
    """For cgroup v2: enables the kubelet's controllers for the groups below the root. systemd enables only some."""
    available, enabled = ((ROOT / f"cgroup.{file}").read_text().split() for file in ("controllers", "subtree_control"))
    for controller in sorted(_KUBELET_NEEDS.intersection(available).difference(enabled)):
        try:
            (ROOT / "cgroup.subtree_control").write_text(f"+{controller}")
        except OSError as error:
            advice = "in a container, use the host's cgroup namespace; or use CLUSTER=simulated"
            raise ClusterError(f"cannot enable the {controller} controller in {ROOT} ({error}); {advice}") from None


def create(name: str) -> list[Path]:
    if unified():
        # A v2 group that holds processes cannot hand controllers down, so the caller's own will not do as a parent.
        groups = [ROOT / name]
        _hand_down_from_root()
    else:
        groups = [_mount_point(each) / group.lstrip("/") / name for each, group in _hierarchies().items()]
    for group in groups:
        group.mkdir(exist_ok=True)
        for setting in ("cpuset.cpus", "cpuset.mems"):
            if not unified() and (group / setting).exists():
                (group / setting).write_text((group.parent / setting).read_text())
    return groups


def remove(groups: list[Path]) -> None:
    """Waits for their processes to be gone, since only an empty group can be removed."""

    def removed(group: Path) -> bool:
        try:
            for child in sorted(group.glob("**/"), reverse=True):
                child.rmdir()
        except OSError:
            return False
        return True

    poll(lambda: all(map(removed, groups)), "the cluster's processes to end", 60)


def remount() -> None:
    """Inside new mount and cgroup namespaces: replaces /sys, so that it shows the cluster's own network and groups."""
    hierarchies = None if unified() else _hierarchies()
    call("mount", "--types=sysfs", "sysfs", "/sys")
    if hierarchies is None:
        call("mount", "--types=cgroup2", "cgroup2", ROOT)
        # The caller is the only process in the group, and must leave it before it can hand controllers down.
        (ROOT / "supervisor").mkdir()
        (ROOT / "supervisor" / "cgroup.procs").write_text("0")
        available = (ROOT / "cgroup.controllers").read_text().split()
        (ROOT / "cgroup.subtree_control").write_text(" ".join(f"+{each}" for each in available))
        return
    call("mount", "--types=tmpfs", "cgroups", ROOT)
    for controllers in hierarchies:
        target = _mount_point(controllers)
        target.mkdir()
        options = f"none,{controllers}" if controllers.startswith("name=") else controllers
        call("mount", "--types=cgroup", f"--options={options}", "cgroup", target)
        if "," in controllers:
            for controller in controllers.split(","):
                (ROOT / controller).symlink_to(target.name)
