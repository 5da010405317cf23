"""A simulated kubelet: how many nodes a second get through, and what that costs the operator.

Each measurement has a new cluster. Tens of thousands of finished pods would slow the next driver, and deleting them
takes as long as running them.
"""

import asyncio
import json
import time
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import accumulate, count, pairwise
from pathlib import Path

from e2e.bench import drivers, usage
from e2e.bench.arena import arena, own_cluster
from e2e.bench.drivers import DAGRUN, FLOOR, Place
from e2e.bench.graphs import Graph, chain
from e2e.bench.report import in_turn, percentile, progress, ratio, spread, table
from e2e.bench.witness import Witness

_SMALL_CHAIN = chain(10)
_SUBMISSIONS_AT_ONCE = 4
_WRITES = {
    "Jobs and pods": ("jobs", "pods"),
    "Events": ("events",),
    "dagrun's objects": ("dagruns", "dagquotas", "controllerrevisions"),
}


@dataclass(frozen=True)
class Workload:
    graph: Graph
    runs: int = 1
    cap: int | None = None
    with_chain: bool = False
    """Small chains run beside it, one after another."""

    @property
    def name(self) -> str:
        many = f"{self.runs:,} runs of {len(self.graph.edges)} nodes under a cap of {self.cap}"
        return self.graph.name if self.runs == 1 else many


@dataclass
class Sample:
    nodes: int
    seconds: float
    chain_latencies: list[float]
    cpu: dict[str, float]
    """Milliseconds a node, by part."""
    writes: dict[str, float]
    """To the API server, a node."""
    costs: dict[str, float]


Samples = dict[str, list[Sample]]
"""By driver."""


async def run_all(running, witness: Witness, graph: Graph, names: Sequence[str]) -> float:
    """Returns when the last container exited."""
    for start in range(0, len(names), _SUBMISSIONS_AT_ONCE):
        await asyncio.gather(*(running.submit(name, graph) for name in names[start : start + _SUBMISSIONS_AT_ONCE]))
    return max([await witness.last_exit(name, graph) for name in names])


async def _chains(running, witness: Witness, names: list[str], enough: asyncio.Event) -> None:
    for index in count():
        if enough.is_set():
            return
        names.append(f"chain-{index}")
        await run_all(running, witness, _SMALL_CHAIN, names[-1:])


async def _sample(kubeconfig: Path, driver: str, workload: Workload) -> Sample:
    async with arena(kubeconfig, workload.cap) as (place, witness), drivers.start(driver, place) as running:
        await run_all(running, witness, _SMALL_CHAIN, ["warm-up"])
        written, before = await usage.writes(place.http), usage.cpu_by_part(kubeconfig.parent, running.pid)
        chains, enough, began_at = [], asyncio.Event(), time.monotonic()
        async with asyncio.TaskGroup() as tasks:
            if workload.with_chain:
                tasks.create_task(_chains(running, witness, chains, enough))
            names = [f"run-{index}" for index in range(workload.runs)]
            seconds = await run_all(running, witness, workload.graph, names) - began_at
            enough.set()
        latencies = [1000 * each for name in chains for each in witness.step_latencies(name, _SMALL_CHAIN)]
        runs = await running.finished() if driver == DAGRUN else []
        spent = usage.cpu_by_part(kubeconfig.parent, running.pid) - before
        written = await usage.writes(place.http) - written
        nodes = workload.runs * len(workload.graph.edges)
        jobs = nodes + len(chains) * len(_SMALL_CHAIN.edges)
        cpu = {part: 1000 * spent[part] / jobs for part in usage.PARTS}
        writes = {name: sum(written[each] for each in resources) / jobs for name, resources in _WRITES.items()}
        costs = await footprint(place, running.pid, runs) if runs else {}
        costs |= _fairness(runs, witness) if runs and workload.cap else {}
        return Sample(nodes, seconds, latencies, cpu, writes, costs)


async def footprint(place: Place, operator: int, runs: list[dict]) -> dict[str, float]:
    revisions = await place.http.items(place.path("controllerrevisions", "/apis/apps/v1"))
    stored = [*revisions, *(run | {"spec": None} for run in runs)]
    largest = max(len(json.dumps(each)) for each in stored) / 1000
    return {"memory": usage.megabytes(operator, peak=True), "largest": largest}


def _fairness(runs: list[dict], witness: Witness) -> dict[str, float]:
    """Admissions that passed an earlier entry, and how far the witness saw concurrent creates reorder the Jobs."""
    from_iso = datetime.fromisoformat
    rows = sorted(
        (
            from_iso(row["queuedAt"]),
            from_iso(row["admittedAt"]),
            witness.created[run["metadata"]["name"]][row["name"]].at,
        )
        for run in runs
        for row in run["status"]["nodes"]
    )
    created = [row[2] for row in rows]
    return {
        "passed": sum(earlier[1] > later[1] for earlier, later in pairwise(rows)),
        "reordered": max(latest - own for latest, own in zip(accumulate(created, max), created, strict=True)),
        "residents": witness.peak_residents(),
    }


def _take_samples(workload: Workload, repeats: int) -> Samples:
    samples = {DAGRUN: [], FLOOR: []}
    for repeat in range(repeats):
        for driver in in_turn(list(samples), repeat):
            with own_cluster("simulated") as kubeconfig:
                samples[driver].append(asyncio.run(_sample(kubeconfig, driver, workload)))
            progress(workload.name, driver, samples[driver][-1].seconds)
    return samples


def _report_speed(name: str, samples: Samples) -> None:
    rates = [[each.nodes / each.seconds for each in taken] for taken in samples.values()]
    levelled = [[each.nodes / each.seconds * each.cpu[usage.YARDSTICK] for each in taken] for taken in samples.values()]
    memory, largest = ([each.costs[cost] for each in samples[DAGRUN]] for cost in ("memory", "largest"))
    header = [DAGRUN, "Floor", "dagrun / floor", "Without drift", "Peak memory, MB", "Largest object, kB"]
    row = [*map(spread, rates), ratio(*rates), ratio(*levelled), spread(memory, 0), f"{max(largest):.0f}"]
    table(f"{name}, simulated kubelet: nodes a second, median and range of {len(memory)}", header, [row])


def _report_profile(name: str, samples: Samples) -> None:
    def row(taken: list[Sample]) -> list[str]:
        cpu = [spread([each.cpu[part] for each in taken]) for part in usage.PARTS]
        return cpu + [spread([each.writes[group] for each in taken], 2) for group in _WRITES]

    header = ["Under", *(f"{part}, ms" for part in usage.PARTS), *(f"Writes: {group}" for group in _WRITES)]
    table(f"{name}: CPU and writes a node", header, [[driver, *row(taken)] for driver, taken in samples.items()])


def _report_fairness(name: str, samples: Samples) -> None:
    passed, reordered, residents = (
        max(each.costs[cost] for each in samples[DAGRUN]) for cost in ("passed", "reordered", "residents")
    )
    header = ["Admitted out of turn", "Longest reordering of Jobs, s", "Most residents"]
    table(f"Fairness of {name}", header, [[passed, f"{reordered:.2f}", residents]])


def _report_chains(name: str, samples: Samples) -> None:
    steps = {driver: [ms for each in taken for ms in each.chain_latencies] for driver, taken in samples.items()}
    rows = [
        [driver, *(f"{percentile(ms, share):.0f}" for share in (0.5, 0.99)), len(ms)] for driver, ms in steps.items()
    ]
    table(f"A chain beside {name}: milliseconds from exit to next Job", ["Driver", "Median", "p99", "Steps"], rows)


def measure(workload: Workload, repeats: int) -> None:
    samples = _take_samples(workload, repeats)
    _report_speed(workload.name, samples)
    _report_profile(workload.name, samples)
    if workload.cap:
        _report_fairness(workload.name, samples)
    if workload.with_chain:
        _report_chains(workload.name, samples)


def compare(graphs: Sequence[Graph], repeats: int) -> None:
    """Prints what the same Jobs cost the operator when they are written in each of these ways, against the first."""
    samples = {graph.name: [] for graph in graphs}
    for repeat in range(repeats):
        for graph in in_turn(list(graphs), repeat):
            with own_cluster("simulated") as kubeconfig:
                samples[graph.name].append(asyncio.run(_sample(kubeconfig, DAGRUN, Workload(graph))))
            progress(graph.name, DAGRUN, samples[graph.name][-1].seconds)
    cpu = {name: [each.cpu[usage.PARTS[0]] for each in taken] for name, taken in samples.items()}
    levelled = {
        name: [each.cpu[usage.PARTS[0]] / each.cpu[usage.YARDSTICK] for each in taken]
        for name, taken in samples.items()
    }
    first = graphs[0].name
    rows = [
        [
            *(name, spread(cpu[name]), ratio(cpu[name], cpu[first]), ratio(levelled[name], levelled[first])),
            *(
                spread([each.nodes / each.seconds for each in taken]),
                spread([each.costs["memory"] for each in taken], 0),
            ),
        ]
        for name, taken in samples.items()
    ]
    header = ["Written as", "Operator's CPU a node, ms", "Ratio", "Without drift", "Nodes a second", "Peak memory, MB"]
    table(f"Sub-graphs, simulated kubelet: median and range of {repeats}", header, rows)
