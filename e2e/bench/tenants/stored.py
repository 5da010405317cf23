"""Writes runs with the status and ControllerRevisions that an operator would have stored, in storage format 1.

Running their pods would take minutes. The Jobs of the ended nodes are absent, as after a clean-up of finished Jobs.
"""

import asyncio
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence

from dagrun.api.names import job_name
from dagrun.api.phases import NodePhase, NodeReason, RunPhase
from dagrun.api.status import Condition, Counts, NodeStatus, RunStatus, StoredState, WaveStatus
from dagrun.definition.model import Definition
from dagrun.definition.resolve import resolve
from dagrun.kube import storage
from dagrun.kube.connection import connect
from dagrun.kube.kinds import RUN
from dagrun.kube.owner import Owner
from e2e.bench.tenants.cluster import TENANT, Cluster

_PAGE_ROWS = 250
_WRITERS = 8


def succeeded(name: str, **fields: object) -> NodeStatus:
    times = dict.fromkeys(("queued_at", "admitted_at", "started_at", "finished_at"), time.time())
    return NodeStatus(name=name, attempt=1, **{"phase": NodePhase.SUCCEEDED} | times | fields)


def failed(name: str) -> NodeStatus:
    return succeeded(name, phase=NodePhase.FAILED, reason=NodeReason.ERROR, message="exit code 1")


def queued(name: str) -> NodeStatus:
    return NodeStatus(name=name, phase=NodePhase.QUEUED, queued_at=time.time(), ticket=time.time_ns() // 1000)


async def store_runs(cluster: Cluster, names: Sequence[str], spec: dict, rows: Callable[[], list[NodeStatus]]) -> None:
    """Stores a run under each name. It has succeeded if all its rows have, and is running otherwise."""
    definition, left = resolve(spec), iter(names)
    async with connect(kubeconfig=str(cluster.kubeconfig)) as api:

        async def write() -> None:
            for name in left:
                metadata = await cluster.create(RUN, name, spec)
                owner = Owner(TENANT, name, metadata["uid"])
                table = [_with_job(owner, row) for row in rows()]
                source, pages = storage.definition_blob(owner, definition.source), _pages(owner, table)
                for blob in (source, *pages):
                    await storage.put(api, owner, blob)
                status = _status(definition, table, source.name, [page.name for page in pages])
                await cluster.put_status(RUN, metadata, status.dump())

        await asyncio.gather(*(write() for _ in range(_WRITERS)))


def _with_job(owner: Owner, row: NodeStatus) -> NodeStatus:
    job = row.attempt and job_name(owner.name, owner.uid, row.name, row.attempt)
    return row.model_copy(update={"job": job})


def _pages(owner: Owner, rows: list[NodeStatus]) -> list[storage.Blob]:
    starts = range(0, len(rows), _PAGE_ROWS) if _paged(rows) else ()
    return [blob for start in starts for blob in storage.page_blobs(owner, rows[start : start + _PAGE_ROWS])]


def _paged(rows: list[NodeStatus]) -> bool:
    return len(rows) > _PAGE_ROWS or any(row.result is not None for row in rows)


def _status(definition: Definition, rows: list[NodeStatus], source: str, pages: list[str]) -> RunStatus:
    now, phases = time.time(), Counter(row.phase.lower() for row in rows)
    ended = phases["succeeded"] == len(rows)
    phase = RunPhase.SUCCEEDED if ended else RunPhase.RUNNING
    shown = [row for row in rows if row.result is None][:_PAGE_ROWS]
    verdicts = {"Accepted": True, "Finished": ended, "Ready": ended, "Reconciling": not ended, "Stalled": False}
    return RunStatus(
        observed_generation=1,
        phase=phase,
        progress=f"{sum(row.phase.ended for row in rows)}/{len(rows)}",
        counts=Counts(total=len(rows), **phases),
        started_at=now,
        finished_at=now if ended else None,
        expires_at=now + definition.clean_up.retention if ended else None,
        fingerprint=definition.fingerprint,
        nodes=shown,
        nodes_truncated=len(shown) < len(rows) or None,
        waves=_waves(rows, now),
        conditions=[
            Condition(
                type=name,
                status=str(holds),
                reason=name if name == "Accepted" else phase,
                observed_generation=1,
                last_transition_time=int(now),
            )
            for name, holds in verdicts.items()
        ],
        state=StoredState(
            writer="benchmark/1",
            definition=source,
            pages=pages or None,
            had_job=any(row.job for row in rows) or None,
            keep_jobs=definition.clean_up.keep_jobs,
            clock_started_at=now,
        ),
    )


def _waves(rows: list[NodeStatus], now: float) -> list[WaveStatus]:
    waves: defaultdict[int, list[NodePhase]] = defaultdict(list)
    for row in rows:
        waves[row.wave].append(row.phase)
    return [
        WaveStatus(
            index=index,
            total=len(phases),
            succeeded=phases.count(NodePhase.SUCCEEDED),
            failed=phases.count(NodePhase.FAILED),
            started_at=now if any(phase.ended for phase in phases) else None,
            finished_at=now if all(phase.ended for phase in phases) else None,
        )
        for index, phases in sorted(waves.items())
    ]
