"""Tells whether an operator is at work on a run. Without one, the run's status is only the last thing it wrote.

The evidence is the Lease that the status names, and anything that a working operator would have recorded by now.
Every time that is compared comes from the cluster, so a wrong clock on the reader's machine changes no verdict.
"""

import asyncio
import time
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime
from enum import StrEnum
from functools import partial

from dagrun.api.base import JsonObject
from dagrun.api.names import LABEL_ATTEMPT
from dagrun.api.phases import NodePhase
from dagrun.api.spec import MAX_NODES
from dagrun.api.status import NodeStatus
from dagrun.client.attempts import Attempt
from dagrun.client.caches import Recent
from dagrun.client.runs import Run
from dagrun.client.session import Client
from dagrun.kube.api import ApiError
from dagrun.kube.kinds import LEASE, POD, SELF_REVIEW

CHECK_INTERVAL = 2.0
"""How often a live view looks again, in seconds."""
UNANSWERED_EDIT = "none has answered the run's latest edit"

# Longer than a standby takes to follow a leader that died.
_OVERDUE = 20.0
# The status of a run with 10,000 nodes is written every 20 s, and later while its Jobs are being deleted.
_OVERDUE_PER_NODE = 0.006
# The API server cuts its times to whole seconds, and a standby looks at the Lease twice a second.
_SLACK = 2.0
_HANDOVER = 1.0
_SAMPLED_JOBS = 20
_UNRECORDED = "the status does not say so"


class OperatorState(StrEnum):
    """Says whether an operator is at work. The members are in order from the best to the worst."""

    WORKING = "Working"
    UNKNOWN = "Unknown"
    ABSENT = "Absent"


@dataclass(frozen=True, slots=True)
class Liveness:
    state: OperatorState
    cause: str = ""
    """What shows that no operator is at work, or why that cannot be told."""
    since: float | None = None
    """When an absent operator was last known to work, by the reader's clock."""
    exits: Mapping[str, int] = field(default_factory=dict)
    """The exit codes of nodes whose pods have ended while the status shows them as under way."""
    in_part: bool = False
    """In a verdict on several runs: whether an operator is at work on some of them."""
    unseen: bool = False
    """Whether no operator has ever seen the run. `since` is then its creation, and tells nothing of an operator."""

    @property
    def absent(self) -> bool:
        return self.state is OperatorState.ABSENT

    def as_of(self, now: float) -> float:
        """Returns the latest moment that the status is known to be true for. A view's clocks stop there."""
        return now if self.since is None else min(now, self.since)


def worst(verdicts: Collection[Liveness]) -> Liveness | None:
    """Returns the worst of the verdicts, to stand for several runs."""
    order = list(OperatorState)
    found = max(verdicts, key=lambda each: (order.index(each.state), -(each.since or 0)), default=None)
    if found and found.absent and any(each.state is OperatorState.WORKING for each in verdicts):
        return replace(found, in_part=True)
    return found


class OperatorMonitor:
    """Judges whether an operator is at work on runs, once or repeatedly.

    A failed call gives an unknown verdict, not an error.
    """

    def __init__(self, client: Client) -> None:
        self._api = client.api
        self._skews: Recent[float] = Recent(60)
        self._skew = 0.0
        self._leases: Recent[Liveness] = Recent(CHECK_INTERVAL / 2)
        self._pods: Recent[dict[str, Attempt]] = Recent(5 * CHECK_INTERVAL)
        self._unanswered_since: dict[str, float] = {}

    async def check(self, runs: Iterable[Run]) -> dict[str, Liveness]:
        """Returns a verdict for each run that needs an operator, by its uid."""
        waiting = [run for run in runs if not (run.settled or run.deleting or run.archived)]
        self._unanswered_since = {
            run.uid: self._unanswered_since.get(run.uid, time.time()) for run in waiting if not run.seen
        }
        if not waiting:
            return {}
        try:
            skew = await self._skews.get("", self._read_skew)
        except ApiError as error:
            return {run.uid: _unknown(f"cannot read the cluster's time: {error}") for run in waiting}
        verdicts = {run.uid: await self._by_lease(run, skew) for run in waiting}
        ended = await self._ended_pods(waiting, verdicts, skew)
        return {run.uid: self._with_evidence(run, verdicts[run.uid], ended.get(run.uid, []), skew) for run in waiting}

    async def _read_skew(self, _: str) -> float:
        """Returns how far the cluster's clock is ahead. Anyone may ask who they are, and the answer is dated."""
        body = {"apiVersion": SELF_REVIEW.api_version, "kind": SELF_REVIEW.name}
        asked_at = time.time()
        review = await self._api.request("POST", SELF_REVIEW.path(None), body=body)
        stamp, answered_at = _seconds(review["metadata"]["creationTimestamp"]), time.time()
        # The stamp is in whole seconds. An estimate that still fits it is kept, so that shown times do not waver.
        if not asked_at - 1 <= stamp - self._skew <= answered_at + 1:
            self._skew = stamp - answered_at
        return self._skew

    async def _by_lease(self, run: Run, skew: float) -> Liveness:
        reference = run.status.state and run.status.state.lease
        if not reference:
            return _unknown("the status names no Lease" if run.status.phase else "no operator has seen the run yet")
        verdict = await self._leases.get(reference, lambda _: self._read_lease(reference, skew))
        if verdict.absent and verdict.since is None:
            return replace(verdict, since=_last_write(run) - skew)
        return verdict

    async def _read_lease(self, reference: str, skew: float, *, await_standby: bool = True) -> Liveness:
        namespace, _, name = reference.partition("/")
        asked_at = time.time()
        try:
            lease = await self._api.get(LEASE, namespace, name)
        except ApiError as error:
            if error.status == 403:
                return _unknown(f"you may not read Lease {reference}")
            return _unknown(f"cannot read Lease {reference}: {error}")
        if lease is None:
            return Liveness(OperatorState.ABSENT, f"Lease {reference} no longer exists")
        renewed_at, spec = _renewed_at(lease) - skew, lease.get("spec") or {}
        if not spec.get("holderIdentity"):
            if await_standby and asked_at - renewed_at < _SLACK:
                await asyncio.sleep(_HANDOVER)
                return await self._read_lease(reference, skew, await_standby=False)
            return Liveness(OperatorState.ABSENT, f"the last one released Lease {reference}", renewed_at)
        if asked_at - renewed_at > spec.get("leaseDurationSeconds", 0) + _SLACK:
            return Liveness(OperatorState.ABSENT, f"the last one stopped renewing Lease {reference}", renewed_at)
        return Liveness(OperatorState.WORKING)

    async def _ended_pods(
        self, runs: Sequence[Run], verdicts: Mapping[str, Liveness], skew: float
    ) -> dict[str, list[Attempt]]:
        """Returns, by run, the ended pods of the nodes that have been shown as under way for longest."""
        cutoff = time.time() + skew - _OVERDUE
        suspects = [
            (run, row)
            for run in runs
            for row in run.status.nodes or ()
            if _plainly_under_way(row) and (verdicts[run.uid].absent or (row.admitted_at or 0) < cutoff)
        ]
        sample = sorted(suspects, key=lambda pair: pair[1].admitted_at or 0)[:_SAMPLED_JOBS]
        ended: dict[str, list[Attempt]] = {}
        for run, row in sample:
            jobs = [each.job or "" for owner, each in sample if owner.namespace == run.namespace]
            pods = await self._pods.get(run.namespace, partial(self._read_pods, jobs))
            if row.job in pods:
                ended.setdefault(run.uid, []).append(pods[row.job])
        return ended

    async def _read_pods(self, jobs: Sequence[str], namespace: str) -> dict[str, Attempt]:
        query = {
            "labelSelector": f"{LABEL_ATTEMPT},batch.kubernetes.io/job-name in ({','.join(jobs)})",
            "fieldSelector": "status.phase!=Pending,status.phase!=Running",
            "resourceVersion": "0",  # From the server's cache, which spares etcd a scan of the namespace.
        }
        pods = []
        with suppress(ApiError):
            pods = (await self._api.request("GET", POD.path(namespace), query=query))["items"]
        return {attempt.job: attempt for attempt in map(Attempt.parse, pods) if attempt.finished_at}

    def _with_evidence(self, run: Run, verdict: Liveness, ended: Sequence[Attempt], skew: float) -> Liveness:
        """Overrules a Lease that is held or unreadable, where something has waited too long to be recorded."""
        exits = {each.node: each.exit_code for each in ended if each.exit_code is not None}
        if verdict.absent:
            return replace(verdict, exits=exits)
        # A kubelet may report an end late, so an operator that has recorded something since was at work until then.
        unrecorded = [
            (
                max(each.finished_at or 0, _last_write(run)) - skew,
                f"the pod of {each.node} has ended, and {_UNRECORDED}",
            )
            for each in ended
        ]
        pause = _OVERDUE_PER_NODE * min(run.status.counts.total if run.status.counts else 0, MAX_NODES)
        awaited = [(since, cause) for since, cause in unrecorded if time.time() - since > _OVERDUE + pause]
        if run.status.observed_generation < 0:
            awaited.append((run.created_at - skew, f"none has seen DagRun {run.name}"))
        elif not run.seen:
            awaited.append((self._unanswered_since[run.uid], UNANSWERED_EDIT))
        if awaited and time.time() - min(awaited)[0] > _OVERDUE:
            since, cause = min(awaited)
            held = ", although the operator's Lease is held" if verdict.state is OperatorState.WORKING else ""
            return Liveness(OperatorState.ABSENT, cause + held, since, exits, unseen=run.status.observed_generation < 0)
        return verdict


def _unknown(cause: str) -> Liveness:
    return Liveness(OperatorState.UNKNOWN, cause)


def _seconds(stamp: str) -> float:
    return datetime.fromisoformat(stamp).timestamp()


def _renewed_at(lease: JsonObject) -> float:
    """Returns when the API server stored the latest renewal. `renewTime` itself is by the operator's clock."""
    metadata = lease["metadata"]
    writes = metadata.get("managedFields") or ()
    stamps = [each["time"] for each in writes if "f:renewTime" in each.get("fieldsV1", {}).get("f:spec", {})]
    return _seconds(max(stamps, default=(lease.get("spec") or {}).get("renewTime") or metadata["creationTimestamp"]))


def _last_write(run: Run) -> float:
    """Returns the latest time that the status records."""
    rows = run.status.nodes or ()
    times = [moment for row in rows for moment in (row.queued_at, row.admitted_at, row.started_at, row.finished_at)]
    return max(filter(None, [run.created_at, run.status.started_at, *times]))


def _plainly_under_way(row: NodeStatus) -> bool:
    """Returns whether the row shows a starting or running Job, and no message.

    With a message, the operator may know that the container has ended, and be waiting for a sidecar.
    """
    return row.phase in (NodePhase.STARTING, NodePhase.RUNNING) and bool(row.job) and not row.message
