"""Produces the feeds of lists: runs, schedules and templates, of one namespace or of all that the person may see."""

import asyncio
import time
from collections.abc import Callable
from contextlib import AsyncExitStack
from functools import partial
from typing import Generic, TypeVar

from dagrun.api.base import JsonObject
from dagrun.client.archive import has_archive, list_archived
from dagrun.client.caches import SharedObject
from dagrun.client.errors import unless_denied
from dagrun.client.label_selectors import label_matcher
from dagrun.client.liveness import Liveness, OperatorMonitor, worst
from dagrun.client.runs import Run, newest_first, shared_run
from dagrun.client.views import next_change
from dagrun.client.watching import Mirror, watch
from dagrun.kube.cron import LABEL_CRON_UID
from dagrun.kube.kinds import CLUSTER_TEMPLATE, CRON, RUN, TEMPLATE, Kind
from dagrun.ui import list_shapes, shapes
from dagrun.ui.changes import Changes, Table
from dagrun.ui.feeds import PACE
from dagrun.ui.handlers import Feed
from dagrun.ui.query import Query
from dagrun.ui.sessions import ALL_NAMESPACES, Mode

T = TypeVar("T")

# A longer list is sent that much less often, so that a page costs the same time however many runs there are.
_ROWS_A_PACE = 500


class _Watched(Generic[T]):
    """Keeps the objects of a list current, with one watch for the cluster or one for each namespace."""

    def __init__(self, query: Query, stack: AsyncExitStack, changed: asyncio.Event, parse: Callable[[JsonObject], T]):
        self._query, self._stack, self._changed, self._parse = query, stack, changed, parse
        self._mirrors: list[Mirror[T]] = []

    async def add(self, kind: Kind, trim: Callable[[JsonObject], JsonObject], labels: str = "") -> None:
        session = self._query.session
        clients = await session.clients_for(self._query.namespace, kind) if kind.namespaced else None
        for client in [session.client] if clients is None else clients:
            events = watch(client, kind, labels=labels, all_namespaces=clients is None, trim=trim)
            mirror = Mirror(events, self._parse, self._changed, list_shapes.key_of)
            self._mirrors.append(await self._stack.enter_async_context(mirror))

    @property
    def objects(self) -> list[T]:
        return [each for mirror in self._mirrors for each in mirror.objects.values()]

    @property
    def state(self) -> JsonObject:
        """Says whether the list is out of date, or has no namespace at all."""
        outage = next((mirror.outage for mirror in self._mirrors if mirror.outage), None)
        return {"outage": outage, "noNamespace": not self._mirrors}


async def runs(query: Query) -> Feed:
    """Yields the changes to the list of runs, or of those that a label selector picks."""
    client, labels = query.session.client, query.optional("labels") or ""
    label_matcher(labels)  # The API server's own refusal would read as an outage.
    changed, changes, monitor = asyncio.Event(), Changes(), OperatorMonitor(client)

    def row(run: Run, verdict: Liveness | None) -> JsonObject:
        return client.shared(("row", run.uid), (run, verdict), lambda: SharedObject(list_shapes.run_row(run, verdict)))

    async with AsyncExitStack() as stack:
        watched = _Watched(query, stack, changed, partial(shared_run, client))
        await watched.add(RUN, list_shapes.run_in_brief, labels)
        is_one = query.namespace != ALL_NAMESPACES and query.session.mode is not Mode.READ_ONLY
        archives = is_one and await has_archive(await query.client())
        verdicts: dict[str, Liveness] = {}
        changed.set()
        while True:
            has_changed = await next_change(changed)
            found, before = watched.objects, verdicts
            verdicts = before if watched.state["outage"] else await monitor.check(found)
            if has_changed or verdicts != before:
                rows = Table([row(each, verdicts.get(each.uid)) for each in newest_first(found)])
                operator = shapes.operator_state(worst(verdicts.values()))
                yield changes.of({"runs": rows, "operator": operator, "hasArchive": archives} | watched.state)
            await asyncio.sleep(PACE * max(len(found) / _ROWS_A_PACE, 1))


async def archive(query: Query) -> Feed:
    """Yields once the archived runs that were created in the last days, or with 0 all."""
    days, labels = query.number("days"), query.optional("labels") or ""
    since = time.time() - days * 86400 if days > 0 else 0
    found, _ = await list_archived(await query.client(), since=since, labels=labels)
    yield Changes().of({"runs": Table([list_shapes.run_row(each) for each in found]), "archived": True})


async def schedules(query: Query) -> Feed:
    """Yields the changes to the list of CronDagRuns, each with its latest run."""
    changed, changes = asyncio.Event(), Changes()
    async with AsyncExitStack() as stack:
        crons: _Watched[JsonObject] = _Watched(query, stack, changed, lambda brief: brief)
        own_runs = _Watched(query, stack, changed, partial(shared_run, query.session.client))
        await crons.add(CRON, list_shapes.schedule_in_brief)
        with unless_denied():
            await own_runs.add(RUN, list_shapes.run_in_brief, LABEL_CRON_UID)
        while True:
            changed.clear()
            oldest_first = sorted(own_runs.objects, key=lambda run: (run.created_at, run.name))
            latest = {(run.namespace, run.manifest["metadata"]["labels"][LABEL_CRON_UID]): run for run in oldest_first}
            rows = [
                list_shapes.schedule_row(each, latest.get((each["metadata"]["namespace"], each["metadata"]["uid"])))
                for each in sorted(crons.objects, key=list_shapes.key_of)
            ]
            yield changes.of({"schedules": Table(rows)} | crons.state)
            await asyncio.sleep(PACE)
            await changed.wait()


async def templates(query: Query) -> Feed:
    """Yields the changes to the list of templates that can be run, the cluster's own last."""
    changed, changes = asyncio.Event(), Changes()
    async with AsyncExitStack() as stack:
        watched: _Watched[JsonObject | None] = _Watched(query, stack, changed, lambda brief: brief["row"])
        await watched.add(TEMPLATE, list_shapes.template_in_brief)
        with unless_denied():
            await watched.add(CLUSTER_TEMPLATE, list_shapes.template_in_brief)
        while True:
            changed.clear()
            rows = sorted(filter(None, watched.objects), key=lambda row: ("namespace" not in row, row["id"]))
            yield changes.of({"templates": Table(rows)} | watched.state)
            await asyncio.sleep(PACE)
            await changed.wait()
