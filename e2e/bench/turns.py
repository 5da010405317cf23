"""The queue's order: how soon a small run gets past a large one, and what one decision costs in a long queue."""

import asyncio
import gc
import time
from collections import deque
from pathlib import Path
from statistics import median

from dagrun.api.quota import QueuePolicy
from dagrun.api.status import RunStatus
from dagrun.definition.resolve import resolve
from dagrun.engine.effects import Launch
from dagrun.engine.facts import Checkpoint, DesiredRun, Ending, JobFact, PodFact, QuotaFact, RunId
from dagrun.engine.queueing.resources import PodRequests
from dagrun.engine.scheduler import Scheduler
from e2e.bench import drivers, graphs
from e2e.bench.arena import arena, own_cluster
from e2e.bench.report import in_turn, progress, ratio, spread, table

_STEPS = 5
_SECONDS = 1
_SMALL = graphs.Graph("chain", graphs.chain(_STEPS).edges, dict.fromkeys(graphs.chain(_STEPS).edges, _SECONDS))
_ALONE = "Alone"
# The order of the quota, and the small run's own fields.
_WAYS = {_ALONE: ("FIFO", {}), "FairShare": ("FairShare", {}), "Higher priority": ("FIFO", {"priority": 1})}
_POLICIES = {
    "FIFO": (QueuePolicy(), 1),
    "Ten priorities": (QueuePolicy(), 10),
    "FairShare by run": (QueuePolicy(is_fair=True), 1),
    "FairShare by five teams": (QueuePolicy(is_fair=True, label="team"), 1),
}
_NODES_A_RUN = 10
_CAP = 20
_DECISIONS = 1000


async def _small_run(kubeconfig: Path, order: str, fields: dict, items: int, cap: int) -> tuple[float, int]:
    """Returns how long the small run took, and how many of the items had no Job by then."""
    async with arena(kubeconfig, cap, order=order) as (place, witness), drivers.start(drivers.DAGRUN, place) as dagrun:
        await dagrun.submit("warm-up", graphs.chain(2))
        await witness.last_exit("warm-up", graphs.chain(2))
        if items:
            sleeping = {"image": graphs.IMAGE, "command": _SMALL.command("n0")}
            await dagrun.submit("large", graphs.for_each(items), defaults=sleeping)
            await witness.last_exit("large", graphs.for_each(cap))
        began_at = time.monotonic()
        await dagrun.submit("small", _SMALL, **fields)
        return await witness.last_exit("small", _SMALL) - began_at, items - len(witness.created["large"])


def measure_small_run(items: int, cap: int, repeats: int) -> None:
    samples = {name: [] for name in (*_WAYS, "FIFO")}
    # Under FIFO it waits for the whole fan-out, which one measurement shows well enough.
    for name in [*(name for repeat in range(repeats) for name in in_turn(list(_WAYS), repeat)), "FIFO"]:
        with own_cluster("simulated") as kubeconfig:
            way, load = _WAYS.get(name, ("FIFO", {})), 0 if name == _ALONE else items
            samples[name].append(asyncio.run(_small_run(kubeconfig, *way, load, cap)))
        progress("small run", name, samples[name][-1][0])
    seconds = {name: [each[0] for each in taken] for name, taken in samples.items()}
    rows = [
        [name, spread(seconds[name]), ratio(seconds[name], seconds[_ALONE]), min(left for _, left in taken)]
        for name, taken in samples.items()
    ]
    title = (
        f"A chain of {_STEPS} under a cap of {cap}, with a fan-out of {items:,} ahead: median and range of {repeats}"
    )
    table(title, ["The small run", "Seconds", "Against alone", "Items still waiting at its end"], rows)


class _Engine:
    """One namespace's scheduler with no cluster. As runs end, new ones keep its queue at one length."""

    def __init__(self, policy: QueuePolicy, priorities: int, queued: int) -> None:
        self._scheduler, self._now, self._runs, self._queued = Scheduler(), time.time(), 0, queued
        self._residents = deque()
        self._waiting = 0
        spec = {"defaults": {"image": graphs.IMAGE}, "nodes": [{"name": f"n{index}"} for index in range(_NODES_A_RUN)]}
        self._definitions = [resolve(spec | {"priority": each}) for each in range(priorities)]
        self._scheduler.set_quotas([QuotaFact("default", "uid", 1, {"nodes": 1000 * _CAP}, False, None, policy)])

    def decide(self) -> float:
        """Returns the seconds from the exit of one container until the next node has its slot."""
        while self._waiting < self._queued:
            self._add_run()
        self._settle()
        attempt, requests = self._residents.popleft(), PodRequests()
        pod = PodFact(
            *(attempt, attempt.job, attempt.job, attempt.job, self._now, requests, False, True, self._now, None),
            *(Ending(exit_code=0), False, False),
        )
        began_at = time.process_time()
        self._scheduler.see_pod(pod, self._now)
        launches = [each for each in self._scheduler.step(self._now) if isinstance(each, Launch)]
        seconds = time.process_time() - began_at
        if len(launches) != 1:
            raise RuntimeError(f"one exit has admitted {len(launches)} nodes")
        self._create(launches[0])
        return seconds

    def _add_run(self) -> None:
        self._runs += 1
        self._waiting += _NODES_A_RUN
        definition, labels = self._definitions[self._runs % len(self._definitions)], {"team": str(self._runs % 5)}
        desired = DesiredRun(1, definition, metadata={"labels": labels})
        self._scheduler.load(RunId(f"uid-{self._runs}", f"run-{self._runs}"), Checkpoint(RunStatus()), desired)

    def _settle(self) -> None:
        while self._scheduler.busy:
            for effect in self._scheduler.step(self._now):
                if isinstance(effect, Launch):
                    self._create(effect)

    def _create(self, launch: Launch) -> None:
        attempt = launch.attempt
        self._scheduler.see_job(
            JobFact(attempt, attempt.job, self._now, PodRequests(), None, None, False, False), self._now
        )
        self._residents.append(attempt)
        self._waiting -= 1


def measure_decision(short: int, long: int, repeats: int) -> None:
    rows = []
    for name, (policy, priorities) in _POLICIES.items():
        engines = [_Engine(policy, priorities, queued + _CAP) for queued in (short, long)]
        medians: list[list[float]] = [[], []]
        for _ in range(repeats):
            # In turns, so that no drift of the machine favours one.
            samples = zip(*([engine.decide() for engine in engines] for _ in range(_DECISIONS)), strict=True)
            for taken, seconds in zip(medians, samples, strict=True):
                taken.append(1e6 * median(seconds))
        rows.append([name, spread(medians[0], 0), spread(medians[1], 0), ratio(medians[1], medians[0])])
        del engines
        gc.collect()
    header = ["Order", f"{short:,} queued", f"{long:,} queued", "Ratio"]
    table(f"One decision of the engine: microseconds, median and range of {repeats}", header, rows)
