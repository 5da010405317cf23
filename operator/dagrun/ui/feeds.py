"""Produces the feeds that a page can subscribe to.

Each yields messages until its reader leaves; only a log ever ends.
"""

import asyncio
import time
from collections import deque
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from typing import TypeVar

from dagrun.api.base import JsonObject
from dagrun.api.messages import clip
from dagrun.client.archive import get_any_run, has_archive, list_archived
from dagrun.client.errors import ClientError, Trouble
from dagrun.client.following import follow_logs
from dagrun.client.liveness import Liveness, OperatorMonitor, worst
from dagrun.client.logs import LogLine, Notice, Selection, read_logs
from dagrun.client.queue import Quota, queue_of
from dagrun.client.runs import Run, find, newest_first
from dagrun.client.session import Client
from dagrun.client.views import next_change, view_of, watch_run
from dagrun.client.watching import Mirror, watch
from dagrun.kube.kinds import QUOTA, RUN
from dagrun.ui import shapes
from dagrun.ui.changes import Changes, Table

T = TypeVar("T")
Feed = AsyncGenerator[JsonObject, None]

LOG_LINES = 2000
_LINE_BYTES = 8192
_PACE = 0.2
_POLL_SECONDS = 2.0


async def batches(source: AsyncGenerator[T, None], *, keep: int, tick: float | None) -> AsyncGenerator[list[T], None]:
    """Yields the source's items in batches. Each has only the latest `keep` items, so a slow reader never lags.

    After `tick` seconds without an item, it yields an empty batch.
    """
    waiting: deque[T] = deque(maxlen=keep)
    changed = asyncio.Event()

    async def gather() -> None:
        async with aclosing(source):
            async for item in source:
                waiting.append(item)
                changed.set()

    task = asyncio.create_task(gather())
    task.add_done_callback(lambda _: changed.set())
    try:
        while waiting or not task.done():
            with suppress(TimeoutError):
                await asyncio.wait_for(changed.wait(), tick)
            changed.clear()
            batch = list(waiting)
            waiting.clear()
            yield batch
            await asyncio.sleep(_PACE)
        task.result()
    finally:
        task.cancel()
        await asyncio.gather(task, return_exceptions=True)


async def runs(client: Client) -> Feed:
    """Yields the changes to the namespace's list of runs."""
    changed, changes, monitor = asyncio.Event(), Changes(), OperatorMonitor(client)
    archives = await has_archive(client)
    async with Mirror(watch(client, RUN), Run.parse, changed) as mirror:
        verdicts: dict[str, Liveness] = {}
        while True:
            has_changed = await next_change(changed)
            found, before = list(mirror.objects.values()), verdicts
            verdicts = before if mirror.outage else await monitor.check(found)
            if has_changed or verdicts != before:
                summaries = [shapes.run_summary(each, verdicts.get(each.uid)) for each in newest_first(found)]
                operator = shapes.operator_state(worst(verdicts.values()))
                yield changes.of(
                    {"runs": Table(summaries), "outage": mirror.outage, "operator": operator, "hasArchive": archives}
                )
            await asyncio.sleep(_PACE)


async def archive(client: Client, days: int) -> Feed:
    """Yields once the archived runs that were created in the last days, or with 0 all."""
    found, _ = await list_archived(client, since=time.time() - days * 86400 if days > 0 else 0)
    yield Changes().of({"runs": Table([shapes.run_summary(each) for each in found]), "archived": True})


async def queue(client: Client) -> Feed:
    """Yields the changes to the namespace's quotas and queue."""
    changed, changes, monitor = asyncio.Event(), Changes(), OperatorMonitor(client)
    async with (
        Mirror(watch(client, RUN), Run.parse, changed) as owners,
        Mirror(watch(client, QUOTA), Quota.parse, changed) as quotas,
    ):
        state: JsonObject = {}
        while True:
            has_changed = await next_change(changed)
            outage = owners.outage or quotas.outage
            if not (outage and state):
                if has_changed:
                    found = await queue_of(client, owners.objects.values(), list(quotas.objects.values()))
                    state = shapes.queue_state(found)
                verdicts = await monitor.check(owners.objects.values())
                state |= {"operator": shapes.operator_state(worst(verdicts.values()))}
            yield changes.of(state | {"outage": outage})
            await asyncio.sleep(_PACE)


async def run(client: Client, name: str) -> Feed:
    """Yields the changes to one run and its nodes."""
    changes, view = Changes(), None
    if (found := await get_any_run(client, name)).archived:
        yield changes.of(shapes.run_state(await view_of(client, found), found.status.finished_at or time.time()))
        while "@" in name or not await find(client, RUN, name):  # A new run may take the name.
            await asyncio.sleep(_POLL_SECONDS)
    async with aclosing(batches(watch_run(client, name, with_liveness=True), keep=1, tick=1)) as views:
        async for latest in views:
            view = latest[0] if latest else view
            counts = view.origin.status.counts if view else None
            # The time left in a backoff is the one explanation that changes while the run does not.
            if view and (latest or (counts and counts.backoff)):
                yield changes.of(shapes.run_state(view, time.time()))


async def log(client: Client, name: str, uid: str | None, selection: Selection) -> Feed:
    """Yields the lines of the selected log in batches, as they are written."""
    view = await view_of(client, await get_any_run(client, name, uid))
    followed = (read_logs if view.run.archived else follow_logs)(client, view, selection, tail=LOG_LINES)
    try:
        async with aclosing(batches(followed, keep=LOG_LINES, tick=None)) as stream:
            async for batch in stream:
                yield {"lines": [clip(each.text, _LINE_BYTES) for each in batch if isinstance(each, LogLine)]}
                for each in batch:
                    if isinstance(each, Notice) and each.lost:
                        yield {"error": each.text}
    except ClientError as error:
        if error.trouble is not Trouble.GONE:
            raise
        yield {"error": str(error)}  # As an ordinary end, so that the page does not keep asking.
