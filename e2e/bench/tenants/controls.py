"""Scenarios of suspend, resume, cancel and retry on large runs."""

from dagrun.api.status import NodeStatus
from e2e.bench.tenants.cluster import SLEEP, Cluster, spec_of
from e2e.bench.tenants.figures import ControlCost
from e2e.bench.tenants.process import Operator
from e2e.bench.tenants.stored import failed, store_runs, succeeded
from e2e.bench.tenants.trial import Trial
from e2e.bench.tenants.waiting import GaveUpError


def _retry(index: int) -> dict:
    return {"id": f"retry-{index}", "action": "Retry", "nodes": [f"failed-{index}"]}


# Each action's change to the spec, and the run's phase after it.
_ACTIONS = {
    "Suspend": ({"suspend": True}, "Suspended"),
    "Resume": ({"suspend": False}, "Running"),
    "One retry": ({"requests": [_retry(0)]}, "Running"),
    "Cancel": ({"cancel": True}, "Cancelled"),
}


async def _store(cluster: Cluster, runs: list[str], nodes: int, failures: int) -> None:
    """Stores runs in which one node is to start, one waits for it, some have failed, and the rest have succeeded."""
    done = [f"n{index}" for index in range(max(nodes - failures - 2, 0))]
    broken = [f"failed-{index}" for index in range(failures)]
    declared = [{"name": name} for name in done] + [{"name": name, "command": SLEEP} for name in (*broken, "active")]
    spec = spec_of([*declared, {"name": "last", "dependsOn": ["active"]}])
    pending = [NodeStatus(name="active"), NodeStatus(name="last", wave=1)]
    await store_runs(cluster, runs, spec, lambda: [*map(succeeded, done), *map(failed, broken), *pending])


async def _change(cluster: Cluster, run: str, change: dict, phase: str) -> None:
    """Patches the spec, and waits for the phase and for the Job of each retry."""
    await cluster.patch_run(run, **change)
    requests = len(change.get("requests", ()))

    def answered(status: dict) -> bool:
        return status["phase"] == phase and len(status.get("requests", ())) >= requests

    for answer in (await cluster.status_when(run, f"to be {phase}", answered)).get("requests", ()):
        if answer["outcome"] != "Accepted":
            raise GaveUpError(f"a retry was refused: {answer.get('message')}")
    await cluster.has_jobs(1 + requests, run)


async def retries(trial: Trial) -> None:
    cluster, requests = trial.cluster, [_retry(index) for index in range(min(trial.sized(50), 50))]
    await _store(cluster, ["heavy"], trial.sized(10_000), len(requests))
    async with trial.leader() as operator:
        retry_all = _change(cluster, "heavy", {"requests": requests}, "Running")
        await trial.beside(cluster.counted("heavy", running=1), retry_all, operator.idle())


async def _cpu_seconds(cluster: Cluster, operator: Operator, run: str, action: str) -> float:
    before = operator.cpu_seconds()
    await _change(cluster, run, *_ACTIONS[action])
    await operator.idle(0.3)
    return operator.cpu_seconds() - before


async def controls(trial: Trial) -> None:
    """Takes the CPU without probes or small runs, and from the cheaper of two runs, since a listing may intrude."""
    cluster, small, large = trial.cluster, ["short-0", "short-1"], ["long-0", "long-1"]
    await _store(cluster, small, trial.sized(1000), 1)
    await _store(cluster, [*large, "heavy"], trial.sized(10_000), 1)
    async with trial.leader() as operator:
        loaded = [cluster.counted(run, running=1) for run in (*small, *large, "heavy")]
        await trial.beside(*loaded, *(_change(cluster, "heavy", *change) for change in _ACTIONS.values()))
        await operator.idle()
        await operator.stop_probe()
        for action in _ACTIONS:
            costs = {run: await _cpu_seconds(cluster, operator, run, action) for run in (*small, *large)}
            trial.figures.controls.append(ControlCost(action, min(map(costs.get, small)), min(map(costs.get, large))))
