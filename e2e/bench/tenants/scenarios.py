"""Lists the scenarios by the names that `--scenario` takes, each with its load at full size."""

from e2e.bench.tenants import bad_objects, controls, heavy_runs, stored_runs
from e2e.bench.tenants.trial import Trial


async def no_load(trial: Trial) -> None:
    async with trial.leader() as operator:
        await trial.beside(operator.idle(2))


SCENARIOS = {
    "inputs": (heavy_runs.inputs, "300 nodes with the same 80 inputs each"),
    "distinct-inputs": (heavy_runs.distinct_inputs, "24,000 distinct input expressions"),
    "costly-conditions": (heavy_runs.costly_conditions, "20 conditions that each spend most of their budget"),
    "item-conditions": (heavy_runs.item_conditions, "A condition on each of 10,000 items"),
    "ancestors": (heavy_runs.ancestors, "`nodes[item]` over 3,000 ancestors"),
    "dense-graph": (heavy_runs.dense_graph, "A dense graph of 1,240,000 bytes"),
    "group": (heavy_runs.group, "One `parallelWith` group of 5,000"),
    "capped-fan-outs": (heavy_runs.capped_fan_outs, "20 fan-outs of 10,000 under a cap of 2"),
    "queued-fan-outs": (heavy_runs.queued_fan_outs, "42 queued fan-outs of 10,000"),
    "uncapped-fan-outs": (heavy_runs.uncapped_fan_outs, "3 fan-outs of 10,000 with no cap"),
    "sub-graphs": (heavy_runs.sub_graphs, "20 fan-outs of 1,600 sub-graphs of 5 nodes under a cap of 2"),
    "recursion": (heavy_runs.recursion, "A sub-graph of 152 nodes that calls itself twice, without end"),
    "locks": (heavy_runs.locks, "2 fan-outs of 10,000 whose items each wait for a lock, which then comes free for all"),
    "namespaces": (heavy_runs.namespaces, "500 conditions and 9,000 items in each of 30 namespaces"),
    "retries": (controls.retries, "50 Retry requests at once on 10,000 nodes"),
    "controls": (controls.controls, "Suspend, resume, retry and cancel on 10,000 nodes"),
    "limit-range": (bad_objects.limit_range, "A LimitRange with the quantity `1e102`"),
    "unreadable": (bad_objects.unreadable, "A DagQuota and a DagRun that cannot be read"),
    "limits": (bad_objects.limits, "Runs past five stated limits"),
    "results": (stored_runs.results, "10,000 JSON results of 4 kB"),
    "ended-runs": (stored_runs.ended_runs, "500 ended runs of 240 nodes, and 234 with a param of 384 kB"),
    "waiting-runs": (stored_runs.waiting_runs, "5,000 waiting runs"),
}
