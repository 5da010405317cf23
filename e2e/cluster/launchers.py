"""Chooses a launcher, and finds the cluster that a state directory holds."""

import json
import os
from pathlib import Path

from e2e.cluster.instance import RECORD, Cluster, Options
from e2e.cluster.kind import Kind
from e2e.cluster.native import Native
from e2e.cluster.simulated import Simulated
from e2e.cluster.tools import CHECKOUT, ClusterError, say, wanted_version
from e2e.cluster.versions import DEFAULT_VERSION

LAUNCHERS: dict[str, type[Cluster]] = {each.launcher: each for each in (Kind, Native, Simulated)}
STATES = CHECKOUT / ".cluster"
DEFAULT_STATE = STATES / "default"


def choose(wanted: str | None = None) -> tuple[type[Cluster], str]:
    """The launcher and the reason for it: the wanted one, the one in $CLUSTER, or the first that can work here."""
    if wanted := wanted or os.environ.get("CLUSTER"):
        if wanted not in LAUNCHERS:
            raise ClusterError(f"there is no launcher {wanted!r}; CLUSTER takes {', '.join(LAUNCHERS)}")
        if obstacle := LAUNCHERS[wanted].obstacle():
            raise ClusterError(f"cannot use the {wanted} launcher: {obstacle}")
        return LAUNCHERS[wanted], "it was asked for"
    obstacles = []
    for launcher in LAUNCHERS.values():
        if not (obstacle := launcher.obstacle()):
            return launcher, " and ".join(obstacles) or "a Docker engine answers"
        obstacles.append(obstacle)
    raise ClusterError(f"no launcher works here: {'; '.join(obstacles)}")


def find(state: Path) -> Cluster | None:
    """The cluster that was started in this directory, whether or not it still runs."""
    if not (state / RECORD).is_file():
        return None
    record = json.loads((state / RECORD).read_text())
    return LAUNCHERS[record["launcher"]](state, record.get("version", DEFAULT_VERSION))


def start(state: Path, wanted: str | None = None, options: Options | None = None) -> Cluster:
    """A running cluster: the one in this directory, or else a new one of the version in $KUBERNETES."""
    existing = find(state)
    if existing and existing.running():
        if (wanted or os.environ.get("CLUSTER") or existing.launcher) != existing.launcher:
            raise ClusterError(f"a {existing.launcher} cluster is running; stop it first with `make cluster-down`")
        if wanted_version(existing.version) != existing.version:
            raise ClusterError(f"Kubernetes {existing.version} is running; stop it first with `make cluster-down`")
        say(f"Using the running {existing.launcher} cluster: {existing.summary}.")
        return existing
    version = wanted_version()
    launcher, reason = choose(wanted)
    if existing:
        existing.down()
    elif state.exists() and any(state.iterdir()):
        raise ClusterError(f"{state} holds other files, and stopping a cluster deletes its directory; name a new one")
    say(f"Chose the {launcher.launcher} launcher, because {reason}: {launcher.summary}.")
    cluster = launcher(state, version)
    cluster.install()
    cluster.up(options or Options())
    return cluster
