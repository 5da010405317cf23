"""Reads a namespace's queue: its quotas, who holds the slots, and who waits in which order.

A quota's status has only the head of each list, so both are rebuilt from the runs' own rows.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

from dagrun.api.base import JsonObject, parse_quantity
from dagrun.api.phases import NodePhase
from dagrun.api.quota import QuotaStatus
from dagrun.api.status import NodeStatus
from dagrun.client.nodes import read_table
from dagrun.client.runs import Run, list_runs
from dagrun.client.session import Client
from dagrun.kube.kinds import QUOTA

RESIDENT = (NodePhase.STARTING, NodePhase.RUNNING)


@dataclass(frozen=True, slots=True)
class Quota:
    name: str
    hard: Mapping[str, str]
    used: Mapping[str, str]
    """The use of each cap; empty until an operator has seen the quota."""
    suspended: bool
    problem: str | None
    """Why it is not valid. It then holds the queue."""
    status: QuotaStatus

    @classmethod
    def parse(cls, manifest: JsonObject) -> Self:
        spec, status = manifest.get("spec") or {}, QuotaStatus.model_validate(manifest.get("status") or {})
        stalled = [each.message for each in status.conditions or () if each.type == "Stalled" and each.status == "True"]
        return cls(
            name=manifest["metadata"]["name"],
            hard={key: str(value) for key, value in (spec.get("hard") or {}).items()},
            used={key: str(value) for key, value in (status.used or {}).items()},
            suspended=spec.get("suspend") is True,
            problem=stalled[0] if stalled else None,
            status=status,
        )

    def share(self, resource: str) -> float | None:
        """Returns how much of a cap is used, from 0 to 1; None if the quota is not valid or no operator has seen it."""
        try:
            used, hard = parse_quantity(self.used.get(resource, "")), parse_quantity(self.hard[resource])
        except ValueError:
            return None
        return min(used / hard, 1) if hard else 1


@dataclass(frozen=True, slots=True)
class Resident:
    """Describes a node that holds a slot."""

    run: str
    node: str
    job: str | None
    phase: NodePhase | None = None
    """The node's phase, or None if only the quota knows of it.

    In that case its node has ended or its run is deleted, and its pod is still stopping.
    """
    since: float | None = None
    message: str | None = None
    """What keeps it from starting or ending."""


@dataclass(frozen=True, slots=True)
class Waiter:
    position: int
    """Its place in the queue, from 1."""
    run: str
    nodes: tuple[str, ...]
    """The node that waits, or the members of a group."""
    since: float | None
    message: str | None


@dataclass(frozen=True, slots=True)
class Queue:
    quotas: Sequence[Quota]
    residents: Sequence[Resident]
    waiters: Sequence[Waiter]


async def read_queue(client: Client) -> Queue:
    quotas = await list_quotas(client)
    return await queue_of(client, await list_runs(client), quotas)


async def list_quotas(client: Client) -> list[Quota]:
    return [Quota.parse(each) for each in await client.api.items(QUOTA, client.namespace)]


async def queue_of(client: Client, runs: Iterable[Run], quotas: Iterable[Quota]) -> Queue:
    """Returns the queue of these runs and quotas. It reads a run's whole table if its status omits active nodes."""
    tables = {run.name: await _active_rows(client, run) for run in list(runs)}
    return build_queue(tables, sorted(quotas, key=lambda quota: quota.name))


async def _active_rows(client: Client, run: Run) -> Sequence[NodeStatus]:
    rows, counts = run.status.nodes or [], run.status.counts
    shown = sum(row.phase is NodePhase.QUEUED or row.phase in RESIDENT for row in rows if row.has_pod)
    if counts and shown < counts.queued + counts.starting + counts.running:
        _, rows, _ = await read_table(client, run)
    return rows


def build_queue(tables: Mapping[str, Sequence[NodeStatus]], quotas: Sequence[Quota]) -> Queue:
    """Builds the queue from the quotas and from `tables`, which has the node rows of every run of the namespace.

    The row of a fan-out or a sub-graph holds no slot and waits for none.
    """
    rows = [(run, row) for run, table in tables.items() for row in table if row.has_pod]
    residents = [
        Resident(run, row.name, row.job, row.phase, row.admitted_at, row.message)
        for run, row in rows
        if row.phase in RESIDENT
    ]
    residents.sort(key=lambda resident: resident.since or 0)

    # Quotas and runs are written at different times, so a quota's holder counts only where rows cannot explain it.
    holders = {holder.job: holder for quota in quotas for holder in quota.status.holders or ()}
    jobs = {resident.job for resident in residents}
    unknown = [Resident(each.run, each.node, each.job) for job, each in holders.items() if job not in jobs]
    residents += [each for each in unknown if each.run not in tables]
    residents += [each for each in unknown if each.run in tables][: max(len(holders) - len(residents), 0)]

    entries: dict[tuple[int, str], list[NodeStatus]] = {}
    for run, row in rows:
        if row.phase is NodePhase.QUEUED and row.ticket is not None:
            entries.setdefault((row.ticket, run), []).append(row)
    notes = {(entry.run, entry.node): entry.message for quota in quotas for entry in quota.status.queue or ()}
    waiters = [
        Waiter(
            position,
            run,
            tuple(row.name for row in members),
            members[0].queued_at,
            notes.get((run, members[0].name)) or members[0].message,
        )
        for position, ((_, run), members) in enumerate(sorted(entries.items()), start=1)
    ]
    return Queue(quotas, residents, waiters)
