"""Scenarios in which a new leader finds much stored state."""

from dagrun.api.phases import NodePhase
from dagrun.api.status import NodeStatus
from dagrun.kube.kinds import QUOTA
from e2e.bench.tenants.cluster import SLEEP, spec_of
from e2e.bench.tenants.stored import queued, store_runs, succeeded
from e2e.bench.tenants.trial import Trial


async def ended_runs(trial: Trial) -> None:
    names = [f"n{index}" for index in range(240)]
    wide = spec_of([{"name": name} for name in names])
    runs = [f"wide-{index}" for index in range(trial.sized(500))]
    await store_runs(trial.cluster, runs, wide, lambda: [succeeded(name) for name in names])
    large = spec_of([{"name": "only"}], params={"text": "x" * 384_000})
    runs = [f"large-{index}" for index in range(trial.sized(234))]
    await store_runs(trial.cluster, runs, large, lambda: [succeeded("only")])
    async with trial.leader() as operator:
        await trial.beside(operator.idle())


async def waiting_runs(trial: Trial) -> None:
    trial.behind_a_cap()
    await trial.cluster.create(QUOTA, "default", {"hard": {"nodes": 1}})
    runs = [f"waiting-{index}" for index in range(trial.sized(5000))]
    await store_runs(trial.cluster, runs, spec_of([{"name": "only", "command": SLEEP}]), lambda: [queued("only")])
    async with trial.leader() as operator:
        await trial.beside(trial.cluster.has_jobs(1, *runs), operator.idle())


def _result(item: int) -> list[dict]:
    """Returns just under 4 kB of JSON that differs from every other item's."""
    return [{"file": f"part-{item:05}-{row:02}.csv", "rows": 1000 + (item * row) % 9000} for row in range(97)]


async def results(trial: Trial) -> None:
    items = trial.sized(10_000) - 1
    stored = max(items - trial.sized(200), 0)
    last = {"name": "last", "dependsOn": ["item"], "condition": f"size(result) == {items}"}
    spec = spec_of([{"name": "item", "forEach": items}, last | {"inputs": {"COUNT": "size(result)"}}])

    def rows() -> list[NodeStatus]:
        return [
            NodeStatus(name="item", phase=NodePhase.RUNNING, items=items),
            *(succeeded(f"item[{item}]", result=_result(item)) for item in range(stored)),
            *(NodeStatus(name=f"item[{item}]") for item in range(stored, items)),
            NodeStatus(name="last", wave=1),
        ]

    await store_runs(trial.cluster, ["heavy"], spec, rows)
    async with trial.leader() as operator:
        await trial.beside(trial.cluster.counted("heavy", succeeded=items + 2), operator.idle())
