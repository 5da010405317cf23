"""Runs the same graphs through dagrun, a bare loop and Tekton, and prints the comparison as Markdown."""

import argparse
import sys
from contextlib import nullcontext
from pathlib import Path

from e2e.bench import dashboard, data, graphs, idle, large, pods, python, scale, turns, workers
from e2e.bench.arena import own_cluster
from e2e.bench.scale import Workload
from e2e.bench.tenants import measure as tenants
from e2e.bench.tenants.scenarios import SCENARIOS
from e2e.cluster.tools import ClusterError, install_crds

_ON_WORKERS = ("workers", "workers-large", "workers-leader")
_SIMULATED = ("many", "declared", "foreach", "foreach-large", "sub-graphs", "queue")
PARTS = ("pods", *_ON_WORKERS, "python", "local", *_SIMULATED, "transfers", "data", "dashboard", "idle", "tenants")
# A graph file with more nodes than this goes to the simulated kubelet.
_MOST_REAL_PODS = 200


def parser() -> argparse.ArgumentParser:
    root = argparse.ArgumentParser(prog="python -m e2e.bench", description=__doc__)
    add = root.add_argument
    add("graphs", nargs="*", type=Path, help='graph files to run too: {"nodes": [{"name", "dependsOn", "seconds"}]}')
    add("--only", nargs="*", choices=PARTS, help="the built-in workloads to run; default: all")
    add("--on-workers", nargs="+", type=Path, default=[], metavar="FILE", help="graph files to run on 4 workers")
    add("--scenario", nargs="+", choices=SCENARIOS, metavar="NAME", help="only these of tenants: %(choices)s")
    add("--kubeconfig", type=Path, help="the cluster for real pods, such as one with Tekton; default: a new one")
    add("--repeats", type=int, default=3, help="default: 3")
    add("--size", type=float, default=1, help="scales the built-in workloads; 0.02 only shows that they run")
    add("--sleep", type=float, default=10, help="seconds that a graph file's critical path sleeps; default: 10")
    add("--idle-seconds", type=float, default=300, help="default: 300")
    return root


def _fan_out(count: int, sample: int) -> workers.Workload:
    return workers.Workload(graphs.for_each(count), 4, sample)


def main(arguments: argparse.Namespace) -> None:
    def sized(count: int) -> int:
        return max(round(count * arguments.size), 2)

    if arguments.repeats < 1:
        raise ValueError("--repeats must be at least 1")
    if arguments.only is None:
        arguments.only = () if arguments.scenario or arguments.on_workers else PARTS
    files = [graphs.from_file(path, arguments.sleep) for path in arguments.graphs]
    real = [graphs.chain(sized(10)), graphs.fan(sized(50))] if "pods" in arguments.only else []
    real += [graph for graph in files if len(graph.edges) <= _MOST_REAL_PODS]
    built_in = {
        "many": [Workload(graphs.fan(3), runs=sized(1000), cap=sized(100))],
        "declared": [Workload(graphs.layered(sized(nodes)), with_chain=nodes > 1000) for nodes in (1000, 10_000)],
        "foreach": [Workload(graphs.for_each(sized(10_000)))],
    }
    simulated = [Workload(graph) for graph in files if len(graph.edges) > _MOST_REAL_PODS]
    simulated += [workload for part in arguments.only for workload in built_in.get(part, ())]
    on_workers = {
        "workers": [workers.Workload(graphs.chain(sized(1000)), 1, sized(10)), _fan_out(sized(10_000), sized(50))],
        "workers-large": [_fan_out(sized(100_000), sized(50))],
    }
    shared = [workload for part in arguments.only for workload in on_workers.get(part, ())]
    shared += [workers.Workload(graphs.from_file(path, 0), 4, sized(50)) for path in arguments.on_workers]
    if real or shared or "workers-leader" in arguments.only:
        if arguments.kubeconfig:
            install_crds(arguments.kubeconfig)
        with nullcontext(arguments.kubeconfig.resolve()) if arguments.kubeconfig else own_cluster(None) as kubeconfig:
            if real:
                pods.measure(kubeconfig, real, arguments.repeats)
            if shared:
                workers.measure(kubeconfig, shared, arguments.repeats)
            if "workers-leader" in arguments.only:
                workers.measure_take_over(kubeconfig, sized(100_000) - 2)
    if "python" in arguments.only:
        python.measure_tasks(sized(100), arguments.repeats)
    if "local" in arguments.only:
        python.measure_local(sized(1000), arguments.repeats)
    for workload in simulated:
        scale.measure(workload, arguments.repeats)
    if "foreach-large" in arguments.only:
        large.measure(graphs.for_each(sized(100_000)))
    if "sub-graphs" in arguments.only:
        scale.compare([graphs.chains(sized(1000), 5, nested=nested) for nested in (False, True)], arguments.repeats)
    if "queue" in arguments.only:
        turns.measure_small_run(sized(2000), sized(20), arguments.repeats)
        turns.measure_decision(sized(500), sized(50_000), arguments.repeats)
    if "transfers" in arguments.only:
        data.measure_transfers(sized(10**9), sized(10_000), arguments.repeats)
    if "data" in arguments.only:
        data.measure_on_cluster(sized, arguments.repeats)
    if "dashboard" in arguments.only:
        dashboard.measure(arguments.size, arguments.repeats)
    if "idle" in arguments.only:
        idle.measure(arguments.size, arguments.idle_seconds)
    if "tenants" in arguments.only or arguments.scenario:
        tenants.measure(arguments.scenario or list(SCENARIOS), arguments.size)


if __name__ == "__main__":
    try:
        main(parser().parse_args())
    except (ValueError, ClusterError) as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
