"""A fan-out that is too large to keep all its Jobs: how much of it the operator and etcd hold at once."""

import asyncio
import json
import time
from pathlib import Path

from e2e.bench import drivers, usage
from e2e.bench.arena import arena, own_cluster
from e2e.bench.drivers import DAGRUN, Place
from e2e.bench.graphs import Graph
from e2e.bench.report import table
from e2e.bench.scale import footprint
from e2e.cluster.tools import say

_LOOK_EVERY = 5
_LOOKS_PER_LINE = 12


async def _stored(place: Place, resource: str, api: str) -> int:
    page = json.loads(await place.http.call("GET", place.path(resource, api), limit="1"))
    return len(page["items"]) + page["metadata"].get("remainingItemCount", 0)


async def _follow(place: Place, operator: int, most: dict[str, float]) -> None:
    """Keeps the highest of each figure, and prints the progress once a minute."""
    while True:
        for _ in range(_LOOKS_PER_LINE):
            await asyncio.sleep(_LOOK_EVERY)
            now = {
                "Jobs": await _stored(place, "jobs", "/apis/batch/v1"),
                "pods": await _stored(place, "pods", "/api/v1"),
            }
            most |= {name: max(count, most[name]) for name, count in now.items()}
        (run,) = await place.http.items(place.path("dagruns"))
        say(
            f"{run['status'].get('progress')}: {now['Jobs']} Jobs, {now['pods']} pods, "
            f"operator {usage.megabytes(operator):.0f} MB"
        )


async def _sample(kubeconfig: Path, graph: Graph) -> list[str]:
    async with (
        arena(kubeconfig, watched=False, hours=4) as (place, _),
        drivers.start(DAGRUN, place) as running,
        asyncio.TaskGroup() as tasks,
    ):
        most, began_at = {"Jobs": 0, "pods": 0}, time.monotonic()
        await running.submit("run", graph)
        following = tasks.create_task(_follow(place, running.pid, most))
        runs = await running.finished()
        rate, costs = len(graph.edges) / (time.monotonic() - began_at), await footprint(place, running.pid, runs)
        following.cancel()
        etcd = await usage.etcd_megabytes(place.http)
        return [f"{each:.0f}" for each in (rate, most["Jobs"], most["pods"], costs["memory"], costs["largest"], etcd)]


def measure(graph: Graph) -> None:
    """Runs the graph as Jobs, under dagrun alone."""
    with own_cluster("simulated") as kubeconfig:
        row = asyncio.run(_sample(kubeconfig, graph))
    header = ["Nodes a second", "Most Jobs", "Most pods", "Peak memory, MB", "Largest object, kB", "etcd's file, MB"]
    table(f"{graph.name} as Jobs, simulated kubelet", header, [row])
