"""Explains why a node is not running, in the same words for the command and the dashboard."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum

from dagrun.api.base import format_duration
from dagrun.api.messages import counted, some
from dagrun.api.node import Trigger
from dagrun.api.phases import NodeKind, NodePhase, NodeReason, RunPhase, WaitReason
from dagrun.api.status import NodeStatus
from dagrun.api.waits import OF_LARGE_RUN, SUSPENDED, WAITS_FOR_WORKER, Wait
from dagrun.client.graph import Graph, Vertex
from dagrun.client.liveness import Liveness
from dagrun.client.nodes import parts_of
from dagrun.client.queue import RESIDENT, Queue
from dagrun.client.runs import Run
from dagrun.kube.archive_record import KEPT_FOR_ARCHIVE

_ENDINGS = {
    NodeReason.CONDITION_FALSE: "its condition is false",
    NodeReason.UPSTREAM_SKIPPED: "a dependency was skipped",
    NodeReason.UPSTREAM_FAILED: "a dependency failed",
    NodeReason.NOT_TRIGGERED: "its trigger was not met",
    NodeReason.CANCELLED: "the run was cancelled",
    NodeReason.FAIL_FAST: "another node failed, and the run fails fast",
    NodeReason.TIMEOUT: "the run timed out",
    NodeReason.SUPERSEDED: "a later run has replaced this one",
}


class Cause(StrEnum):
    DEPENDENCY = "Dependency"
    FAILED_DEPENDENCY = "FailedDependency"
    PARTNER = "Partner"
    SUSPENDED = "Suspended"
    MAX_PARALLEL = "MaxParallel"
    QUEUE = "Queue"
    LOCK = "Lock"
    STARTING = "Starting"
    BACKOFF = "Backoff"
    ITEMS = "Items"
    APPROVAL = "Approval"
    WAIT = "Wait"
    NO_OPERATOR = "NoOperator"
    ENDED = "Ended"
    OTHER = "Other"


_CAUSES = {
    WaitReason.FAILED_DEPENDENCY: Cause.FAILED_DEPENDENCY,
    WaitReason.GROUP: Cause.PARTNER,
    WaitReason.LOCK: Cause.LOCK,
    WaitReason.ENCLOSING_LOCK: Cause.LOCK,
    WaitReason.EARLIER_ITEM: Cause.LOCK,
    WaitReason.FAN_OUT_MAX_PARALLEL: Cause.MAX_PARALLEL,
    WaitReason.SUB_GRAPH_MAX_PARALLEL: Cause.MAX_PARALLEL,
    WaitReason.MAX_PARALLEL: Cause.MAX_PARALLEL,
}


@dataclass(frozen=True, slots=True)
class Why:
    cause: Cause
    text: str
    """The explanation, on one line."""
    nodes: tuple[str, ...] = ()
    """The nodes of this run that it waits for, or that it was skipped for."""
    brief: str | None = None
    """For a list that has shown the whole text once: only what differs from node to node."""


def standing(run: Run, changed: bool) -> str:
    """Says where a run stands after cancel, suspend or resume."""
    counts, phase = run.status.counts, run.status.phase
    residents = counts.starting + counts.running if counts else 0
    nodes = counted(residents, "node")
    if run.cancel and not run.ended:
        return f"{run.name} is being cancelled" + (f"; it still waits for {nodes}" if residents else "")
    if not changed:
        return f"{run.name} is {'already ' if run.ended or run.suspend else ''}{phase}; nothing changed"
    services = [row.name for row in run.status.nodes or () if row.kind is NodeKind.SERVICE and row.phase in RESIDENT]
    notes = [f"{counted(residents - len(services), 'node')} will finish"] * (residents > len(services))
    notes += [f"still serving, with a slot each: {some(services)}"] * bool(services)
    return "; ".join([f"{run.name} is {phase}", *(notes if phase is RunPhase.SUSPENDED else ())])


def why_run(run: Run) -> str:
    """Returns what the run as a whole waits for, or how it ended."""
    if run.deleting and (run.status.message or "").startswith(KEPT_FOR_ARCHIVE):
        return str(run.status.message)
    if run.deleting:
        return f"deleted; finalizers still keep it: {some(run.manifest['metadata'].get('finalizers') or [])}"
    if run.status.observed_generation < 0:
        return "no operator has seen this run yet"
    return run.status.message or run.status.reason or ""


def why_nodes(
    run: Run,
    rows: Sequence[NodeStatus],
    graph: Graph,
    queue: Queue | None,
    now: float,
    lengths: Mapping[str, int] | None = None,
) -> dict[str, Why]:
    """Returns, by name, what each node waits for or how it ended.

    A node that simply runs or has succeeded has no entry. `lengths` has the rows that stand for many items.
    """
    explainer = _Explainer(run, rows, graph, queue, now, lengths or {})
    return {row.name: why for row in rows if (why := explainer.why(row))}


def why_stale(rows: Sequence[NodeStatus], liveness: Liveness) -> dict[str, Why]:
    """Says of each node that is shown as under way that no operator follows it, and how its pod ended if it has."""

    def text(row: NodeStatus) -> str:
        if row.name in liveness.exits:
            return f"its pod has ended with exit code {liveness.exits[row.name]}; no operator has recorded that"
        return "; ".join(filter(None, ["as last recorded; it may have ended since", _first_line(row)]))

    return {row.name: Why(Cause.NO_OPERATOR, text(row)) for row in rows if row.phase in RESIDENT and row.has_pod}


def _first_line(row: NodeStatus) -> str:
    return (row.message or "").strip().partition("\n")[0]


def _failure(row: NodeStatus) -> str:
    reason = None if row.reason is NodeReason.ERROR and row.message else row.reason
    return ": ".join(filter(None, [reason, _first_line(row)]))


class _Explainer:
    """Explains the nodes of one run. What many nodes share is worked out once, so the cost is linear in the edges."""

    def __init__(
        self,
        run: Run,
        rows: Sequence[NodeStatus],
        graph: Graph,
        queue: Queue | None,
        now: float,
        lengths: Mapping[str, int],
    ) -> None:
        self._lengths = lengths
        self._run, self._graph, self._queue, self._now = run, graph, queue, now
        self._rows = {row.name: row for row in rows}
        self._parts = parts_of(rows)
        self._containers = {part.name: name for name, parts in self._parts.items() for part in parts}
        self._parents = {part: name for part, name in self._containers.items() if self._rows[name].items}
        taken = (row for row in rows if row.phase in (NodePhase.QUEUED, *RESIDENT) and row.items is None)
        self._taken_by = Counter(self._parents.get(row.name) for row in taken if row.kind is None)
        waiters = queue.waiters if queue else ()
        self._waiters = {node: waiter for waiter in waiters if waiter.run == run.name for node in waiter.nodes}
        # Of several locks, one that is held comes last, and so is the one that is named.
        locks = sorted(queue.locks if queue else (), key=lambda lock: bool(lock.holders))
        self._at_lock = {
            waiter.node: (lock, place)
            for lock in locks
            for place, waiter in enumerate(lock.waiters, 1)
            if waiter.run == run.name
        }
        self._hold, self._holders = self._name_hold(), self._name_holders()
        self._late_partners: dict[str, tuple[Sequence[str], Sequence[str]]] = {}
        self._failed_ancestor: dict[str, str] = {}
        for row in sorted(rows, key=lambda row: (row.wave, self._vertex(row.name).wave)):
            self._trace_failure(row)

    def why(self, row: NodeStatus) -> Why | None:
        if row.name in self._parts and row.phase is NodePhase.RUNNING:
            ended = sum(self._lengths.get(part.name, 1) for part in self._parts[row.name] if part.phase.ended)
            total = counted(row.nodes or 0, "node") if row.items is None else f"{row.items} items"
            return Why(Cause.ITEMS, f"{'timed out; ' if row.reason else ''}{ended} of {total} have ended")
        match row.phase:
            case NodePhase.PENDING:
                return self._pending(row)
            case NodePhase.QUEUED:
                return self._queued(row)
            case NodePhase.STARTING:
                return Why(Cause.STARTING, _first_line(row) or f"its {'worker' if row.worker else 'pod'} is starting")
            case NodePhase.BACKOFF:
                return self._backoff(row)
            case NodePhase.WAITING:
                return self._waiting(row)
            case NodePhase.RUNNING if row.ip and not row.message:
                return Why(Cause.OTHER, f"ready at {row.ip}; serves until its descendants have ended")
            case NodePhase.RUNNING:
                return Why(Cause.OTHER, _first_line(row)) if row.message else None
            case NodePhase.FAILED:
                allowed = self._may_fail(row.name)
                return Why(Cause.ENDED, ("allowed to fail: " if allowed else "") + _failure(row))
            case NodePhase.SKIPPED | NodePhase.CANCELLED:
                return self._passed_over(row)
            case NodePhase.SUCCEEDED:
                return Why(Cause.ENDED, _first_line(row)) if row.message else None

    def _may_fail(self, name: str) -> bool:
        declared = self._rows[self._parents.get(name, name)]
        is_computed = (declared.computed or {}).get("allowFailure") is True
        return is_computed or self._vertex(declared.name).allow_failure or declared.phase is NodePhase.SUCCEEDED

    def _waiting(self, row: NodeStatus) -> Why:
        left = None if row.deadline is None else format_duration(max(math.ceil(row.deadline - self._now), 0))
        if row.kind is NodeKind.WAIT:
            return Why(Cause.WAIT, f"{_first_line(row)}; {left} left")
        asked = ": ".join(filter(None, ["waits for an approval", _first_line(row)]))
        return Why(Cause.APPROVAL, f"{asked}; {left} left" if left else asked)

    def _vertex(self, name: str) -> Vertex:
        return self._graph.nodes.get(name) or Vertex()

    def _trace_failure(self, row: NodeStatus) -> None:
        vertex = self._vertex(row.name)
        if row.phase is NodePhase.FAILED and not self._may_fail(row.name):
            self._failed_ancestor[row.name] = row.name
        elif row.reason is NodeReason.UPSTREAM_FAILED or (
            row.phase is NodePhase.PENDING and vertex.trigger in (Trigger.ALL_SUCCEEDED, Trigger.NONE_FAILED)
        ):
            failed = next(filter(None, map(self._failed_ancestor.get, vertex.depends_on)), None)
            if failed:
                self._failed_ancestor[row.name] = failed

    def _unended(self, name: str) -> list[str]:
        dependencies = self._vertex(name).depends_on
        rows = filter(None, map(self._rows.get, dependencies))
        return [row.name for row in rows if not (row.phase.ended or (row.ip and row.phase is NodePhase.RUNNING))]

    def _pending(self, row: NodeStatus) -> Why:
        """Explains a Pending node by its `waitReason`, which it lacks while a dependency has not ended."""
        if row.wait_reason is WaitReason.LOCK and (found := self._at_lock.get(row.name)):
            return Why(Cause.LOCK, found[0].explain(found[1]))
        if row.wait_reason is WaitReason.ENCLOSING_LOCK and (found := self._at_lock.get(None)):
            text = found[0].explain(found[1])
            text = f"the run waits: {text}" if found[0].holders else f"the run {text}"
            return Why(Cause.LOCK, text, brief="the run waits for its lock")
        if row.wait_reason:
            return self._words(row, self._wait(row, row.wait_reason))
        if row.name in self._failed_ancestor:
            return self._words(row, self._wait(row, WaitReason.FAILED_DEPENDENCY))
        if awaited := self._unended(row.name):
            return Why(Cause.DEPENDENCY, f"waits for {some(awaited)}", tuple(awaited))
        # The operators of earlier releases give the cause only in the message.
        return Why(Cause.OTHER, _first_line(row) or "ready; waits for the operator to admit it")

    def _words(self, row: NodeStatus, wait: Wait) -> Why:
        text = wait.explanation() or _first_line(row) or wait.message()
        cause = Cause.SUSPENDED if text == SUSPENDED else _CAUSES.get(wait.reason, Cause.OTHER)
        return Why(cause, text, tuple(wait.nodes))

    def _wait(self, row: NodeStatus, reason: WaitReason) -> Wait:
        """Adds to the reason what the other rows and the graph tell about it."""
        suspended = self._run.suspend or self._run.status.phase is RunPhase.SUSPENDED
        match reason:
            case WaitReason.FAILED_DEPENDENCY if failed := self._failed_ancestor.get(row.name):
                return Wait(reason, suspended, (failed,))
            case WaitReason.GROUP if group := self._vertex(row.name).group:
                return Wait(reason, suspended, *self._late_partners_of(group))
            case WaitReason.FAN_OUT_MAX_PARALLEL if parent := self._parents.get(row.name):
                limit = (self._rows[parent].computed or {}).get("maxParallel") or self._vertex(parent).max_parallel
                in_use = self._taken_by[parent] if row.kind is None else limit or 0
                return Wait(reason, suspended, limit=limit, in_use=in_use, fan_out=parent)
            case WaitReason.MAX_PARALLEL:
                return Wait(reason, suspended, limit=self._graph.max_parallel, in_use=self._taken_by.total())
        return Wait(reason, suspended)

    def _late_partners_of(self, group: Sequence[str]) -> tuple[Sequence[str], Sequence[str]]:
        """Returns the members that still wait for a dependency, and those dependencies."""
        if group[0] not in self._late_partners:
            pending = [name for name in group if name in self._rows and self._rows[name].phase is NodePhase.PENDING]
            late = tuple(name for name in pending if self._unended(name))
            awaited = tuple(dict.fromkeys(each for name in late for each in self._unended(name)))
            self._late_partners[group[0]] = late, awaited
        return self._late_partners[group[0]]

    def _name_hold(self) -> str | None:
        """Returns what keeps the whole queue waiting however many slots are free, if anything does."""
        for quota in self._queue.quotas if self._queue else ():
            if quota.suspended:
                return f"DagQuota {quota.name} is suspended"
            if quota.problem:
                return f"DagQuota {quota.name} is not valid"
        return None

    def _name_holders(self) -> str:
        residents = self._queue.residents if self._queue else ()
        names = [each.node if each.run == self._run.name else f"{each.run}/{each.node}" for each in residents]
        return f"slots held by {some(names)}" if names else ""

    def _queued(self, row: NodeStatus) -> Why:
        waiter = self._waiters.get(row.name)
        if row.worker and not (
            waiter and self._queue and self._queue.quotas and WAITS_FOR_WORKER not in (row.message or "")
        ):
            return Why(Cause.QUEUE, _first_line(row) or WAITS_FOR_WORKER)
        if OF_LARGE_RUN in (cause := row.message or (waiter.message if waiter else None) or ""):
            return Why(Cause.QUEUE, cause)
        if waiter is None or self._queue is None:
            return Why(Cause.QUEUE, _first_line(row) or "waits for a slot under a DagQuota")
        place = f"#{waiter.position} of {self._queue.size} in the queue"
        causes = [self._hold] if self._hold else [waiter.ahead, self._holders, row.message or waiter.message]
        return Why(Cause.QUEUE, "; ".join(filter(None, [place, *causes])), brief=place)

    def _backoff(self, row: NodeStatus) -> Why:
        left = math.ceil((row.retry_at or 0) - self._now)
        when = f"in {format_duration(left)}" if left > 0 else "is due"
        return Why(Cause.BACKOFF, "; ".join(filter(None, [f"attempt {(row.attempt or 0) + 1} {when}", _failure(row)])))

    def _passed_over(self, row: NodeStatus) -> Why:
        if failed := self._failed_ancestor.get(row.name):
            return Why(Cause.ENDED, f"{failed} failed", (failed,))
        return Why(Cause.ENDED, _first_line(row) or (_ENDINGS.get(row.reason, row.reason) if row.reason else ""))
