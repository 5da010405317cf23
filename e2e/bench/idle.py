"""A simulated kubelet: the operator's memory over repeated rounds, and what ended runs cost it."""

import asyncio
import time
from pathlib import Path

from e2e.bench import drivers
from e2e.bench.arena import arena, own_cluster
from e2e.bench.drivers import DAGRUN
from e2e.bench.graphs import chain, fan
from e2e.bench.report import table
from e2e.bench.scale import run_all
from e2e.bench.usage import cpu_seconds, megabytes, writes

_ROUNDS = 5


async def _rounds(kubeconfig: Path, runs: int) -> list[float]:
    memory = []
    async with arena(kubeconfig) as (place, witness), drivers.start(DAGRUN, place) as operator:
        for index in range(_ROUNDS):
            await run_all(operator, witness, fan(3), [f"round-{index}-{each}" for each in range(runs)])
            await operator.finished()
            await place.http.call("DELETE", place.path("dagruns"))
            while await place.http.items(place.path("pods", "/api/v1"), limit="1"):
                await asyncio.sleep(1)
            memory.append(megabytes(operator.pid))
    return memory


async def _idle(kubeconfig: Path, runs: int, seconds: float) -> list[str]:
    async with arena(kubeconfig) as (place, witness):
        async with drivers.start(DAGRUN, place) as operator:
            await run_all(operator, witness, chain(2), [f"run-{index}" for index in range(runs)])
            await operator.finished()
        await operator.submit("waiting", chain(1))
        while await place.http.items(place.path("jobs", "/apis/batch/v1"), fieldSelector="status.successful=0"):
            await asyncio.sleep(1)
        began_at = time.monotonic()
        async with drivers.start(DAGRUN, place) as operator:
            await witness.last_exit("waiting", chain(1))
            await operator.finished()
            await asyncio.sleep(5)  # The Job controller is still writing about that last Job.
            cpu, before = cpu_seconds(operator.pid), await writes(place.http)
            await asyncio.sleep(seconds)
            share, written = (cpu_seconds(operator.pid) - cpu) / seconds, await writes(place.http) - before
            restart = witness.created["waiting"]["n0"].at - began_at
            return [f"{restart:.1f}", f"{share:.2%}", f"{megabytes(operator.pid):.0f}", ", ".join(sorted(written))]


def measure(size: float, seconds: float) -> None:
    per_round, ended = max(round(100 * size), 1), max(round(2000 * size), 1)
    with own_cluster("simulated") as kubeconfig:
        memory = asyncio.run(_rounds(kubeconfig, per_round))
        title = f"Memory in MB after each round of {per_round} runs of 5 nodes, which are then deleted"
        table(title, [str(index + 1) for index in range(_ROUNDS)], [[f"{each:.0f}" for each in memory]])
        row = asyncio.run(_idle(kubeconfig, ended, seconds))
    header = ["From start to first Job, s", "Of a core", "Memory, MB", "Written in the cluster"]
    table(f"Idle for {seconds:g} s, with {ended:,} ended runs of 2 nodes", header, [row])
