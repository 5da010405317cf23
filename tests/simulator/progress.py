"""What must not be left waiting: when nothing has moved for a while, and at the end."""

from collections import Counter

from dagrun.api.names import WORKER
from dagrun.engine.nodes import job_limit
from dagrun.kube.kinds import QUOTA, REVISION, RUN
from tests.simulator.clock import seconds
from tests.simulator.controllers import owner_of
from tests.simulator.kubelet import deleted
from tests.simulator.ledger import ACTIVE, ENDED
from tests.simulator.locks import locks_of
from tests.simulator.paths import around, declared, is_container, services_of
from tests.simulator.queue_reference import rank_of, share_name, share_sizes
from tests.simulator.reference import demand_of, fits, group_of, is_awaited, may_wait_for_services, skip_reason
from tests.simulator.scenario import NETWORK
from tests.simulator.server import key_of, uid_of
from tests.simulator.violation import Violation, require

_HINDERING = {*NETWORK, "slow controllers", "outage", "refuse_statuses", "break_run"}


def patience(scenario):
    """After a fault, the operator may sit out a backoff or two."""
    return 20.0 if scenario.script or not _HINDERING.isdisjoint(scenario.faults) else 3.0


def check_standstill(world):
    runs = [run for run in world.ledger.runs.values() if run.present]
    for run in runs:
        require(run.answered, "Progress", f"{run.name} has no answer to its spec")
        _check_current(world, run)
        _check_frontier(run)
    for namespace in dict.fromkeys(run.namespace for run in runs):
        _check_queue(world, namespace, [run for run in runs if run.namespace == namespace])
        _check_locks(world, namespace, [run for run in runs if run.namespace == namespace])


def _check_locks(world, namespace, runs):
    claims = [(run, each) for run in runs for each in (run.status, *run.rows.values()) if "lock" in each]
    held = {name for _, each in claims if "heldAt" in each["lock"] for name in each["lock"]["names"]}
    held |= {name for job in world.ledger.working(namespace) for name, _, _ in locks_of(job)}
    for run, each in claims:
        waits = "since" in each["lock"] and "heldAt" not in each["lock"]
        label = f"{run.name}/{each.get('name', '')}"
        require(not (waits and held.isdisjoint(each["lock"]["names"])), "Progress", f"{label} waits for a free lock")


def _is_idle(world, worker):
    """Its loop waits for a node, and nothing is stopping it."""
    pods = [world.kubelet.workers.get(key_of(pod)) for pod in worker.pods.values()]
    is_stopping = "dagrun.dev/stopped" in worker.body["metadata"]["annotations"] or len(pods) > 1
    return not is_stopping and any(each and each.alive and not each.running for each in pods)


def _check_current(world, run):
    for name, row in run.rows.items():
        if row["phase"] in ("Starting", "Running") and not is_container(row):
            resident = any(job.resident and job.attempt == row["attempt"] for job in run.jobs[name])
            workers = (each for each in run.workers if key_of(each.body)[1] == row.get("job"))
            resident |= any(each.resident and not _is_idle(world, each) for each in workers)
            require(resident, "Progress", f"{run.name}/{name} stays {row['phase']}, with nothing that runs")


def _check_frontier(run):
    if not run.rows or run.status["phase"] != "Running" or run.status["conditions"][0]["reason"] == "ChangePending":
        return
    nodes, rows = run.nodes, run.rows
    residents = {declared(name) for name, jobs in run.jobs.items() if any(job.resident for job in jobs)}
    busy = residents or any(row["phase"] in ACTIVE and not is_container(row) for row in rows.values())
    busy = busy or any(row.get("waitReason") in ("Lock", "EqualNode") for row in rows.values())
    for name, node in nodes.items():
        if name not in rows or rows[name]["phase"] != "Pending":
            continue
        ready = all(
            rows[each]["phase"] in (*ENDED, "Running" * ("service" in nodes[each])) for each in node["dependsOn"]
        )
        limited = any("maxParallel" in each for each in (run.spec, *around(nodes, name)))
        held = len(group_of(nodes, name)) > 1 or (busy and limited)
        held |= any(rows[each]["phase"] not in (*ENDED, "Running") for each in services_of(nodes, name))
        held |= rows[name].get("waitReason") in ("Lock", "EnclosingLock", "EqualNode")
        held |= any(rows[each]["phase"] == "Pending" for each in node["within"])
        stopping = [name, *(each for each in node["dependsOn"] if rows[each]["phase"] in ENDED)]
        if ready and not held and residents.isdisjoint(stopping):
            doomed = skip_reason(nodes, name, run.ending_of) == "UpstreamFailed"
            require(
                doomed and busy and not is_awaited(nodes, name), "Progress", f"{run.name}/{name} is ready, and waits"
            )


def _starts_most_jobs(world, run):
    return world.scenario.limits_jobs and run.status["counts"]["starting"] >= job_limit.MOST_STARTING


def _check_queue(world, namespace, runs):
    quotas = [quota["spec"] for quota in world.server.all(QUOTA, namespace)]
    entries, held, policy = {}, set(), quotas[0] if quotas else {}

    def share_of(run):
        return share_name(policy, run.name, run.body["metadata"].get("labels", {}) if run.present else {})

    holdings = [(share_of(job.run), demand_of(job.container)) for job in world.ledger.working(namespace)]
    sizes = share_sizes(policy, policy.get("hard", {}), holdings)
    for run in runs:
        for name, row in run.rows.items():
            has_busy_workers = any(each.resident and not _is_idle(world, each) for each in run.workers)
            is_held = has_busy_workers if row.get("worker") else _starts_most_jobs(world, run)
            if row["phase"] == "Queued":
                rank = rank_of(row.get("priority", 0), sizes.get(share_of(run), 0), row["ticket"], policy)
                entries.setdefault((rank, run.name), []).append(run.nodes[declared(name)])
                held |= {(rank, run.name)} if is_held else set()
    if not entries or any(quota.get("suspend") for quota in quotas):
        return
    if any(job.live_pods > 1 for job in world.ledger.residents(namespace)):
        return  # A second pod takes a slot of its own.
    serving = any(row.get("kind") == "Service" and "admittedAt" in row for run in runs for row in run.rows.values())
    used, lacking = world.ledger.used(namespace), set()
    workers = [each for each in world.ledger.residents(namespace) if each.node == WORKER]
    if not any(each.closing for each in workers):  # An idle worker must give way.
        used -= sum((demand_of(each.container) for each in workers if _is_idle(world, each)), Counter())
    for (rank, run_name), nodes in sorted(entries.items()):
        demand = demand_of(*nodes)
        excused = serving and may_wait_for_services("service" in nodes[0], demand, [each["hard"] for each in quotas])
        if all(fits(demand, quota["hard"]) for quota in quotas):
            hard = [each for quota in quotas for each in quota["hard"].items()]
            lacking |= {name for name, cap in hard if demand[name] and used[name] + demand[name] > cap}
            if lacking.isdisjoint(demand) and not excused and (rank, run_name) not in held:
                raise Violation("Progress", f"{run_name}/{nodes[0]['name']} fits, and stays queued")


def unfinished(world):
    """What still has to happen before the simulation may end."""
    for job in world.ledger.jobs.values():
        if job.resident:
            yield f"attempt {job.attempt} of {job.run.name}/{job.node} never stops"
    if any(map(deleted, world.server.all(RUN))):
        yield "a deleted run keeps its finalizer"
    for run in world.ledger.runs.values():
        if run.present:
            yield from (f"{run.name} {left}" for left in _left_of(world, run))
    for quota in world.server.all(QUOTA):
        status = quota["status"]
        if status.get("queued") != 0 or any(status["used"].values()):
            yield f"a quota's status stays at {status}"


def _left_of(world, run):
    status, spec = run.status, run.spec or {}
    if not run.answered or status.get("phase") not in ENDED:
        yield f"never ends: {status.get('message')}"
    if world.store.archives and not world.store.has_record(run):
        yield "is never archived"
    if "deleteAt" in status:
        yield "is never deleted"
    jobs = [job for jobs in (*run.jobs.values(), run.workers) for job in jobs if job.present]
    if "retention" in spec and (jobs or seconds(status["expiresAt"]) > world.now()):
        yield "keeps Jobs past its retention"
    succeeded = [row.get("job") for row in run.rows.values() if row["phase"] == "Succeeded" and "worker" not in row]
    if spec.get("keepJobs") == "Failed" and any(job.body["metadata"]["name"] in succeeded for job in jobs):
        yield "keeps a succeeded Job"
    state = status.get("state", {})
    named = {*filter(None, [state.get("definition")]), *state.get("pages", ()), *state.get("retired", ())}
    stored = {each["metadata"]["name"] for each in world.server.all(REVISION) if owner_of(each) == uid_of(run.body)}
    if named - stored:
        yield f"has lost {sorted(named - stored)}"
