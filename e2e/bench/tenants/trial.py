"""Measures one scenario: starts operators, and times small runs beside the scenario's load."""

import asyncio
import math
import time
from collections.abc import AsyncIterator, Coroutine
from contextlib import asynccontextmanager
from itertools import count

from dagrun.kube.kinds import RUN
from e2e.bench.tenants.cluster import NEIGHBOUR, TENANT, Cluster, spec_of
from e2e.bench.tenants.figures import OTHER, SAME, Figures
from e2e.bench.tenants.process import LEASES, Operator, running_operator

SMALL_RUN_PATIENCE = 20
_PAUSE = 0.5
_ENDLESS_SECONDS = 10


class Trial:
    """Offers the steps that scenarios are made of, and collects their figures."""

    def __init__(self, cluster: Cluster, size: float) -> None:
        self.cluster = cluster
        self.size = size
        self.figures = Figures()
        self._namespaces = {SAME: TENANT, OTHER: NEIGHBOUR}
        self._numbers = count()

    def sized(self, number: int) -> int:
        return max(round(number * self.size), 2)

    def behind_a_cap(self) -> None:
        """Leaves out the small runs in the load's namespace, where the queue's order gives them no Job."""
        del self._namespaces[SAME]

    @asynccontextmanager
    async def leader(self, *, timed: bool = True) -> AsyncIterator[Operator]:
        """Starts an operator, with the Lease free and small runs waiting, and times those from its start."""
        await self.cluster.http.call("DELETE", LEASES)
        waiting = {place: await self._submit(namespace) for place, namespace in self._namespaces.items()}
        async with running_operator(self.cluster.kubeconfig, self.figures) as (operator, started_at):
            for place, run in waiting.items():
                seconds = await self._time_to_job(self._namespaces[place], run, started_at)
                if timed:
                    self.figures.after_start[place] = seconds
            yield operator

    async def beside(self, *steps: Coroutine) -> None:
        """Awaits the steps in turn, while small runs follow one another in each namespace."""
        done = asyncio.Event()
        streams = [asyncio.create_task(self._small_runs(place, done)) for place in self._namespaces]
        try:
            for step in steps:
                await step
        finally:
            for step in steps:
                step.close()
            done.set()
            await asyncio.gather(*streams)

    async def for_a_while(self) -> None:
        """Lets a load go on that would take minutes to end."""
        await asyncio.sleep(max(_ENDLESS_SECONDS * self.size, 1))

    async def _small_runs(self, place: str, done: asyncio.Event) -> None:
        namespace = self._namespaces[place]
        while True:
            run = await self._submit(namespace)
            seconds = await self._time_to_job(namespace, run, created_at := time.monotonic())
            self.figures.beside.setdefault(place, []).append(seconds)
            unannounced = max(self.cluster.announced_at.get(run, created_at) - created_at, 0)
            self.figures.after_announcement = max(self.figures.after_announcement, seconds - unannounced)
            if done.is_set():
                return
            await asyncio.wait([asyncio.create_task(done.wait())], timeout=_PAUSE)

    async def _submit(self, namespace: str) -> str:
        name = f"small-{next(self._numbers)}"
        await self.cluster.create(RUN, name, spec_of([{"name": "only"}]), namespace)
        return name

    async def _time_to_job(self, namespace: str, run: str, since: float) -> float:
        while not (times := self.cluster.job_times(namespace, run)):
            if time.monotonic() - since > SMALL_RUN_PATIENCE:
                return math.inf
            await asyncio.sleep(0.02)
        return max(times[0] - since, 0)
