"""Runs the scenarios one after another, on the same cluster for as long as cleaning it is quick."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path

from dagrun.kube.api import ApiError
from e2e.bench.arena import own_cluster
from e2e.bench.http import RefusedError, open_http
from e2e.bench.tenants import tables
from e2e.bench.tenants.cluster import NEIGHBOUR, TENANT, Cluster
from e2e.bench.tenants.figures import Figures
from e2e.bench.tenants.scenarios import SCENARIOS, no_load
from e2e.bench.tenants.trial import Trial
from e2e.bench.tenants.waiting import GaveUpError
from e2e.cluster.tools import say


async def _run(
    kubeconfig: Path, scenario: Callable[[Trial], Awaitable], size: float, *, last: bool
) -> tuple[Figures, bool]:
    """Returns the scenario's figures, and whether the cluster can serve another one."""
    async with open_http(kubeconfig) as http, asyncio.TaskGroup() as tasks:
        cluster = Cluster(http, kubeconfig)
        trial = Trial(cluster, size)
        watches = [tasks.create_task(cluster.watch_jobs()), tasks.create_task(cluster.watch_runs())]
        await cluster.add_namespaces(TENANT, NEIGHBOUR)
        try:
            await scenario(trial)
        except (GaveUpError, ApiError, RefusedError) as error:
            trial.figures.gave_up = str(error)
        for watch in watches:
            watch.cancel()
        return trial.figures, not last and await cluster.clean()


def measure(names: Sequence[str], size: float) -> None:
    left = [(no_load, tables.NO_LOAD), *(SCENARIOS[name] for name in dict.fromkeys(names))]
    figures: dict[str, Figures] = {}
    try:
        while left:
            with own_cluster("simulated") as kubeconfig:
                reusable = True
                while reusable:
                    (scenario, load), began_at = left.pop(0), time.monotonic()
                    figures[load], reusable = asyncio.run(_run(kubeconfig, scenario, size, last=not left))
                    say(f"{load}: {tables.verdict(load, figures)}; measured in {time.monotonic() - began_at:.0f} s")
    finally:
        if figures:
            tables.show(figures, size)
