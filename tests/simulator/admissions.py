"""What must hold when a pass admits nodes.

Jobs are created side by side and land in any order, so the order of admission cannot be read from the cluster. It is
the one thing taken from the operator: which attempts a pass launches, and since when it says that they have waited.
"""

from collections import Counter
from dataclasses import dataclass

from dagrun.api.names import WORKER
from dagrun.controller.runs.recovery import PATIENCE
from tests.simulator.clock import seconds
from tests.simulator.ledger import RunRecord
from tests.simulator.locks import written_priority
from tests.simulator.paths import around, declared, may_repeat
from tests.simulator.reference import demand_of, fits, group_of, may_wait_for_services
from tests.simulator.server import uid_of
from tests.simulator.violation import require


@dataclass(frozen=True)
class Admission:
    run: RunRecord
    node: str
    attempt: int
    leader: str
    at: float
    queued_at: float
    demand: Counter
    """Of its whole entry."""
    caps: list
    """Each `hard` that the leader may have gone by."""
    resumed: bool
    """A former leader had admitted it already."""
    unread: frozenset
    """The runs that the leader had given up waiting for."""
    behind: frozenset
    """The runs that the leader had not read yet, or that were in the middle of a turn."""
    loaded: frozenset
    limited: frozenset
    """The runs that had as many Jobs as a large run may."""
    is_service: bool
    beside_services: bool

    def __str__(self):
        return f"{self.run.name}/{self.node}#{self.attempt}"


class Admissions:
    def __init__(self, world):
        self.history = []
        self._world = world
        self._caps = {}

    def caps_of(self, job):
        key = job.run, job.node, job.attempt
        require(key in self._caps, "Cap", f"{job.run.name}/{job.node} has a Job that no pass admitted")
        return self._caps[key]

    def check_pass(self, scheduler, launches):
        world = self._world
        impatient = world.loop.time() >= world.led_at + PATIENCE
        loaded, runs = scheduler._runs, world.ledger.runs
        unread = frozenset(run for uid, run in runs.items() if impatient and uid not in loaded)
        behind = frozenset(run for uid, run in runs.items() if uid not in loaded or not loaded[uid].up_to_date)
        entries = scheduler._state.queue._by_run.items()
        limited = frozenset(runs[uid] for uid, own in entries if any(each.limit and each.limit.cause for each in own))
        for launch in launches:
            if launch.node == WORKER:  # `queue_reference.py` checks the order of the nodes that it runs.
                self._bind(runs[launch.run.uid], launch)
                continue
            run, table = runs[launch.run.uid], loaded[launch.run.uid].state.controls.table
            node = table[launch.node]
            group = [node.graph.nodes[name].name for name in node.definition.group] or [node.name]
            together = [table[each.node] for each in launches if each.run == launch.run and each.node in group]
            pods = [(each.row.computed or {}).get("pod") or each.definition.work.pod["spec"] for each in together]
            containers = [pod["containers"][0] for pod in pods]
            caps = self._bind(run, launch)
            resumed = any(self._began(each, run, group) for each in self.history)
            admission = Admission(
                *(run, launch.node, launch.number, world.leader.identity, world.now(), node.row.queued_at),
                *(demand_of(*containers), caps, resumed, unread, behind, frozenset(loaded), limited),
                *(node.is_service, bool(scheduler._state.queue.service_room.granted)),
            )
            world.trace("operator", f"admits {admission}")
            self._check_suspension(admission)
            self._check_stored_place(admission)
            if world.scenario.policy is None:
                self._check_turn(admission)
            elif run.spec and not run.reopened:
                written = written_priority(run.spec, run.nodes, launch.node)
                is_own = len(group) > 1 or (node.row.priority or 0) == written
                require(is_own, "Fairness", f"{admission} has priority {node.row.priority}, and not {written}")
            self._check_group(admission)
            self.history.append(admission)

    def _began(self, earlier, run, names):
        former = earlier.leader != self._world.leader.identity or run.broken
        return former and earlier.run is run and earlier.node in names

    def _bind(self, run, launch):
        """A change of a quota binds once the leader has been told of it, or a later run has been applied."""
        known, loosest, caps = self._world.leader.quotas_known, {}, []
        for specs in self._world.ledger.quotas_since(run.namespace, lambda key: max(known[key], run.born)):
            require(not all(spec and spec.get("suspend") for spec in specs), "Cap", "a suspended quota admits")
            caps += [spec["hard"] for spec in specs if spec]
            if all(specs):
                capped = [name for name in specs[0]["hard"] if all(name in spec["hard"] for spec in specs)]
                loosest |= {name: max(spec["hard"][name] for spec in specs) for name in capped}
        self._caps[run, launch.node, launch.number] = loosest
        return caps

    def _check_suspension(self, admission):
        run = admission.run
        require(not (run.answered and run.status.get("phase") == "Suspended"), "Control", f"{admission} is suspended")

    def _check_stored_place(self, admission):
        run, row = admission.run, admission.run.rows.get(admission.node, {})
        # A failure that no status shows may have cancelled the node, and an amendment that waited revived it.
        failed = any(job.exit_code for jobs in run.jobs.values() for job in jobs)
        if failed and run.reopened and run.body["spec"].get("failurePolicy") == "FailFast":
            return
        # An amendment that waits may have removed the node from the spec.
        is_declared = run.spec and declared(admission.node) in run.nodes
        sub_graphs = around(run.nodes, admission.node) if is_declared else ()
        if any("timeout" in each and each.get("retries") for each in sub_graphs):
            return  # Its sub-graph may have timed out and started over, which no status shows yet.
        has_lock = any("lock" in each for each in (run.status, *run.rows.values()))
        if has_lock and (self._world.terms > 1 or run.broken):
            return  # A status that lags may claim a lock that another has by now.
        if "cache" in row:
            return  # It leaves the queue while an equal node runs, which no status may show yet.
        if run.answered and row.get("phase") == "Queued" and row.get("attempt", 0) + 1 == admission.attempt:
            kept = abs(seconds(row["queuedAt"]) - admission.queued_at) < 0.002
            require(kept, "Fairness", f"{admission} has lost its stored place in the queue")

    def _check_turn(self, waiter):
        for other in reversed(self.history):
            if other.leader != waiter.leader or other.at < waiter.queued_at:
                return
            if other.run.namespace != waiter.run.namespace or other.resumed or waiter.run.broken:
                continue
            if waiter.run in other.limited:
                continue
            # Room is kept for a run that is in the middle of a turn, and without a cap there is room for all.
            if waiter.run in other.behind and (uid_of(waiter.run.body) in other.loaded or not any(other.caps)):
                continue
            # The room of a service may have been kept since another of its set was admitted.
            has_service = waiter.is_service or other.is_service
            if other.beside_services and may_wait_for_services(has_service, waiter.demand, other.caps):
                continue
            if other.queued_at > waiter.queued_at + 0.002 and waiter.run not in other.unread:
                could_fit = all(fits(waiter.demand, hard) for hard in other.caps)
                apart = any(waiter.demand[name] and not other.demand[name] for hard in other.caps for name in hard)
                require(apart or not could_fit, "Fairness", f"{other} has overtaken {waiter}")

    def _check_group(self, admission):
        run = admission.run
        if admission.attempt > 1 or run.reopened or run.broken or not run.spec:
            return
        if may_repeat(run.nodes, admission.node):
            return
        group = group_of(run.nodes, declared(admission.node))
        for other in self.history:
            partner = other.run is run and other.node in group and other.node != admission.node
            if partner and other.attempt == 1 and other.leader == admission.leader:
                require(other.at == admission.at, "Groups", f"{admission} starts later than its partner {other}")
