"""Scenarios in which a tenant applies heavy but valid runs to a working operator, which is then replaced."""

import asyncio
from collections.abc import Awaitable, Callable

from dagrun.api.base import stored_size
from dagrun.kube.kinds import QUOTA, RUN
from e2e.bench.tenants.cluster import SLEEP, TENANT, spec_of
from e2e.bench.tenants.trial import Trial

# It keeps a run from ending, so that a new leader has to load it.
KEEP_ALIVE = {"name": "keep-alive", "command": SLEEP}
# It is false, and spends nine tenths of an expression's budget to find that out.
_COSTLY = "lists.range(358).exists(i, lists.range(100).exists(j, i + j < 0))"


async def _then_restart(trial: Trial, load: Callable[[], Awaitable], *, endless: bool = False) -> None:
    async with trial.leader(timed=False) as operator:
        await trial.beside(load(), trial.for_a_while() if endless else operator.idle())
    async with trial.leader() as operator:
        await trial.beside(trial.for_a_while() if endless else operator.idle())


async def _twice(trial: Trial, spec: dict, **counts: int) -> None:
    """Applies a run that leaves a new leader no work, and so gives the new leader a second one."""
    cluster = trial.cluster
    async with trial.leader(timed=False):
        await trial.beside(cluster.create(RUN, "first", spec), cluster.counted("first", **counts))
    await cluster.create(RUN, "second", spec)
    async with trial.leader():
        await trial.beside(cluster.counted("second", **counts))


async def _with_inputs(trial: Trial, expression: Callable[[int, int], str]) -> None:
    nodes = [
        {"name": f"n{node}", "command": SLEEP, "inputs": {f"I{each}": expression(node, each) for each in range(80)}}
        for node in range(trial.sized(300))
    ]

    async def load() -> None:
        await trial.cluster.create(RUN, "heavy", spec_of(nodes, params={"n": 1}))
        await trial.cluster.has_jobs(len(nodes), "heavy")

    await _then_restart(trial, load)


async def inputs(trial: Trial) -> None:
    await _with_inputs(trial, lambda _, each: f"params.n+{each}")


async def distinct_inputs(trial: Trial) -> None:
    await _with_inputs(trial, lambda node, each: f"params.n+{80 * node + each}")


async def _fan_outs(trial: Trial, runs: int, cap: int | None) -> None:
    cluster, items, names = trial.cluster, trial.sized(10_000), [f"heavy-{index}" for index in range(runs)]
    if cap:
        trial.behind_a_cap()
        await cluster.create(QUOTA, "default", {"hard": {"nodes": cap}})

    async def load() -> None:
        for name in names:
            await cluster.create(RUN, name, spec_of([{"name": "item", "forEach": items, "command": SLEEP}]))
        if cap:
            for name in names:
                await cluster.counted(name, total=items)
        else:
            await cluster.has_jobs(1, *names)

    await _then_restart(trial, load, endless=not cap)


async def capped_fan_outs(trial: Trial) -> None:
    await _fan_outs(trial, trial.sized(20), cap=2)


async def queued_fan_outs(trial: Trial) -> None:
    await _fan_outs(trial, trial.sized(42), cap=1)


async def uncapped_fan_outs(trial: Trial) -> None:
    await _fan_outs(trial, trial.sized(3), cap=None)


async def sub_graphs(trial: Trial) -> None:
    cluster, names = trial.cluster, [f"heavy-{index}" for index in range(trial.sized(20))]
    steps = [{"name": f"s{step}", "command": SLEEP, "args": "${{ [string(index)] }}"} for step in range(5)]
    trial.behind_a_cap()
    await cluster.create(QUOTA, "default", {"hard": {"nodes": 2}})

    async def load() -> None:
        for name in names:
            await cluster.create(RUN, name, spec_of([{"name": "part", "forEach": trial.sized(1600), "nodes": steps}]))
        for name in names:
            await cluster.counted(name, queued=1)

    await _then_restart(trial, load)


async def recursion(trial: Trial) -> None:
    """Each level has the same 150 skipped nodes, and calls itself twice."""
    skipped = [{"name": f"n{index}", "condition": False} for index in range(trial.sized(150))]
    calls = [{"name": name, "template": "again", "condition": True} for name in ("left", "right")]
    spec = spec_of([{"name": "top", "template": "again"}], templates={"again": {"nodes": [*skipped, *calls]}})
    await _twice(trial, spec, failed=64)


async def locks(trial: Trial) -> None:
    cluster, items, names = trial.cluster, trial.sized(10_000), ["heavy-0", "heavy-1"]
    wanted = [{"name": "shared", "limit": 100_000}, "${{ run.name }}-${{ index }}"]
    spec = spec_of([{"name": "item", "forEach": items, "command": SLEEP, "lock": wanted}], maxParallel=2)

    async def wait_at_the_lock() -> None:
        await cluster.create(RUN, "holder", spec_of([KEEP_ALIVE], lock="shared"))
        await cluster.has_jobs(1, "holder")
        for name in names:
            await cluster.create(RUN, name, spec)
            await cluster.counted(name, waitingForLock=items)

    async def free_the_lock() -> None:
        await cluster.patch_run("holder", cancel=True)
        await cluster.has_jobs(2, *names)

    async with trial.leader(timed=False) as operator:
        await trial.beside(wait_at_the_lock(), operator.idle())
    async with trial.leader() as operator:
        await trial.beside(operator.idle(), free_the_lock(), operator.idle())


async def ancestors(trial: Trial) -> None:
    names = [f"n{index}" for index in range(trial.sized(3000))]
    reader = {
        "name": "reader",
        "dependsOn": names,
        "trigger": "NoneFailed",
        "forEach": names,
        "condition": 'nodes[item].phase == "Skipped" && index % 300 == 0',
        "inputs": {"RESULT": "nodes[item].result"},
    }
    running = len(names[::300])
    spec = spec_of([*({"name": name, "condition": False} for name in names), reader])
    await _twice(trial, spec, succeeded=running + 1, skipped=2 * len(names) - running)


async def costly_conditions(trial: Trial) -> None:
    nodes = [{"name": f"n{index}", "condition": _COSTLY} for index in range(trial.sized(20))]
    await _twice(trial, spec_of(nodes), skipped=len(nodes))


async def item_conditions(trial: Trial) -> None:
    items = trial.sized(10_000)
    wanted = list(range(0, items, 1000))
    node = {"name": "item", "forEach": items, "condition": "params.wanted.exists(each, each == item)"}
    await _twice(trial, spec_of([node], params={"wanted": wanted}), skipped=items - len(wanted))


async def dense_graph(trial: Trial) -> None:
    """Each node depends on all before it. The first is skipped, and the skip passes along every edge."""
    nodes, room = [{"name": "n0", "condition": False}], min(trial.size, 1) * 1_240_000
    while room > 0:
        nodes.append({"name": f"n{len(nodes)}", "dependsOn": [node["name"] for node in nodes]})
        room -= stored_size(nodes[-1]) + 1

    async def load() -> None:
        await trial.cluster.create(RUN, "heavy", spec_of([*nodes, KEEP_ALIVE]))
        await trial.cluster.counted("heavy", skipped=len(nodes), running=1)

    await _then_restart(trial, load)


async def group(trial: Trial) -> None:
    others = [{"name": f"n{index}", "command": SLEEP, "parallelWith": ["n0"]} for index in range(1, trial.sized(5000))]

    async def load() -> None:
        await trial.cluster.create(RUN, "heavy", spec_of([{"name": "n0", "command": SLEEP}, *others]))
        await trial.cluster.has_jobs(1, "heavy")

    await _then_restart(trial, load, endless=True)


async def namespaces(trial: Trial) -> None:
    cluster, items = trial.cluster, trial.sized(9000)
    names = [TENANT, *(f"{TENANT}-{index}" for index in range(1, trial.sized(30)))]
    await cluster.add_namespaces(*names[1:])
    skipped = [{"name": f"n{index}", "condition": f"params.n > {index}"} for index in range(trial.sized(500))]
    spec = spec_of([*skipped, {"name": "item", "forEach": items, "maxParallel": 2, "command": SLEEP}], params={"n": 0})

    async def load() -> None:
        await asyncio.gather(*(cluster.create(RUN, "heavy", spec, name) for name in names))
        for name in names:
            await cluster.counted("heavy", name, total=items, skipped=len(skipped))

    await _then_restart(trial, load)
