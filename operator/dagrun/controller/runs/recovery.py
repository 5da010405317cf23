"""Paces what a new leader reads of the runs that it finds in one namespace, so that no run waits for all the others.

A run is loaded as soon as its own objects are read. Only this waits for the whole namespace: a slot under a cap,
since residents and stored places in the queue come first, and a lock or a key, since another run may hold it.
"""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Sequence
from contextlib import asynccontextmanager
from functools import partial
from itertools import groupby

from dagrun.adapters.run_facts import RunSummary
from dagrun.api.base import JsonObject
from dagrun.api.names import LABEL_RUN_UID
from dagrun.api.phases import RunPhase
from dagrun.controller.runs.services import Services
from dagrun.controller.runtime.tasks import persist, wait_for
from dagrun.controller.runtime.turn_taking import FairLimit
from dagrun.controller.runtime.unreadable import skipping_unreadable
from dagrun.kube.kinds import JOB, POD, RUN, Kind

# How long a new leader waits for the runs that may have a place in the queue, before it admits without them.
PATIENCE = 60.0
RUNS_PER_LISTING = 100
# One object may have a megabyte, so the first page of a listing is short.
FIRST_PAGE = 50
UNFINISHED = {JOB: "status.successful=0", POD: "status.phase!=Succeeded,status.phase!=Failed"}
"""The field selectors for the Jobs and pods that may hold a slot."""

RECOVERY = "recovery"
"""Whose turns at the event loop the reading of a namespace takes."""

# Stands among the expected runs for the Jobs and pods that have not been listed.
_USAGE = "usage"
_PATIENCE_WITH_EARLIER_RUN = 5.0


def of_runs(uids: Sequence[str]) -> str:
    """Returns the label selector for the Jobs and pods of these runs."""
    return f"{LABEL_RUN_UID} in ({','.join(uids)})"


def by_job(items: Iterable[JsonObject]) -> Iterator[Iterator[JsonObject]]:
    """Splits a listing into single objects, but keeps the pods of one Job together.

    A pass between two pods of a Job could take the first one's deletion for a disruption.
    """
    groups = groupby(items, lambda item: item["metadata"].get("generateName") or item["metadata"]["name"])
    return (group for _, group in groups)


class _Lane:
    """Lists the Jobs and pods of the runs that ask for it, many runs at a time."""

    def __init__(self, services: Services, limit: FairLimit, report: Callable[[Kind, JsonObject, int], None]) -> None:
        self.limit = limit
        self._services = services
        self._report = report
        self._waiting: list[tuple[str, asyncio.Event]] = []
        self._serving = False

    async def list_jobs(self, run_uid: str) -> None:
        self._waiting.append((run_uid, listed := asyncio.Event()))
        if not self._serving:
            self._serving = True
            self._services.tasks.spawn(self._serve())
        await listed.wait()

    async def _serve(self) -> None:
        while batch := self._waiting[:RUNS_PER_LISTING]:
            del self._waiting[: len(batch)]
            for kind in (JOB, POD):
                await persist(partial(self.report_listing, kind, of_runs([uid for uid, _ in batch])))
            for _, listed in batch:
                listed.set()
        self._serving = False

    async def report_listing(self, kind: Kind, labels: str, fields: str = "") -> None:
        services = self._services
        async with self.limit.slot(services.namespace):
            async for page in services.api.pages(
                kind, services.namespace, labels=labels, fields=fields, first_limit=FIRST_PAGE
            ):
                for items in by_job(page["items"]):
                    await services.take_turn(RECOVERY)
                    for item in items:
                        self._report(kind, item, int(page["metadata"]["resourceVersion"]))


class Recovery:
    """Holds the limits and the waits of one namespace's recovery."""

    def __init__(self, services: Services, report: Callable[[Kind, JsonObject, int], None]) -> None:
        """`report` takes each listed Job and pod, with the version of its listing."""
        self._services = services
        # Runs without a status have a lane of their own: they are cheap to read, and someone waits for them.
        self._new = _Lane(services, services.leadership.new_run_reads, report)
        self._stored = _Lane(services, services.leadership.stored_run_reads, report)
        self._last_new_run: asyncio.Event | None = None
        self._expected: list[str] = []
        self._gave_up = False
        self._unknown_keys: set[str] = set()
        self._runs_listed = asyncio.Event()
        self._new_runs_read = asyncio.Event()
        self.usage_listed = asyncio.Event()
        services.scheduler.expect(_USAGE)

    def begin(self, runs: Sequence[RunSummary], see_listed: Callable[[JsonObject, int], None]) -> None:
        """Holds back the queue for the runs that may have a place in it, and lists all runs for `see_listed`."""
        self._new_runs_read.set()
        for run in runs:
            self.expect(run)
        if self._services.scheduler.has_caps and not self.usage_listed.is_set():
            self._services.tasks.spawn(self._list_usage())
        self._services.tasks.spawn(self._list_runs(see_listed))
        self._services.tasks.spawn(self._give_up_later())

    def expect(self, run: RunSummary) -> None:
        """Holds back the queue, the locks and the keyed runs for an inherited run, unless the listing is over."""
        if self._runs_listed.is_set() or self._gave_up or run.ended:
            return
        self._expected.append(run.owner.uid)
        self._services.scheduler.expect(run.owner.uid, in_queue=run.phase in (None, RunPhase.RUNNING))
        if run.phase is None:
            self._unknown_keys.add(run.owner.uid)
            self._new_runs_read.clear()

    def expect_again(self, run_uid: str) -> None:
        """Holds back the queue and the locks while a run is read again, since the former leader has stored it late."""
        if not self._gave_up:
            self._expected.append(run_uid)
            self._services.scheduler.expect(run_uid)

    def note_usage_listed(self) -> None:
        """Records that every Job and pod which may hold a slot has been reported."""
        self.usage_listed.set()
        self._services.scheduler.stop_expecting(_USAGE)
        self._services.wake()

    async def list_jobs(self, run: RunSummary) -> None:
        """Reports all of the run's Jobs and pods. The leader's first listing leaves out the finished ones."""
        await self._lane(run).list_jobs(run.owner.uid)

    @asynccontextmanager
    async def reading(self, run: RunSummary) -> AsyncIterator[None]:
        """Surrounds the reading of a run and its revisions. Runs without a status leave in the order they came."""
        earlier, read = None, asyncio.Event()
        if run.phase is None:
            earlier, self._last_new_run = self._last_new_run, read
        try:
            async with self._lane(run).limit.slot(self._services.namespace):
                yield
            if earlier:
                await wait_for(earlier, _PATIENCE_WITH_EARLIER_RUN)
        finally:
            read.set()

    def note_key_known(self, run_uid: str) -> None:
        """Records that the scheduler has the key of a run without a status, if its Jobs tell of one."""
        self._unknown_keys.discard(run_uid)
        if not self._unknown_keys:
            self._new_runs_read.set()

    async def wait_for_keys(self) -> None:
        """Waits until the scheduler knows every key that a run of the namespace holds."""
        await self._runs_listed.wait()
        await self._new_runs_read.wait()

    def _lane(self, run: RunSummary) -> _Lane:
        return self._new if run.phase is None else self._stored

    async def _list_usage(self) -> None:
        """Lists what holds the namespace's slots, which may be much sooner done than for the whole cluster."""
        for kind, fields in UNFINISHED.items():
            await persist(partial(self._stored.report_listing, kind, LABEL_RUN_UID, fields))
        self.note_usage_listed()

    async def _list_runs(self, see_listed: Callable[[JsonObject, int], None]) -> None:
        services = self._services

        async def list_once() -> None:
            pages = services.api.pages(RUN, services.namespace, first_limit=FIRST_PAGE)
            while True:
                async with services.leadership.run_listings.slot(services.namespace):
                    if (page := await anext(pages, None)) is None:
                        return
                    # Runs that the watch has yet to report start in the order they came, and not by name.
                    for item in sorted(page["items"], key=lambda each: int(each["metadata"]["resourceVersion"])):
                        await services.take_turn(RECOVERY)
                        with skipping_unreadable(RUN, item):
                            see_listed(item, int(page["metadata"]["resourceVersion"]))

        await persist(list_once)
        self._runs_listed.set()

    async def _give_up_later(self) -> None:
        await asyncio.sleep(PATIENCE)
        self._gave_up = True
        while self._expected:
            self._services.scheduler.stop_expecting(self._expected.pop())
        self._new_runs_read.set()
        self._services.wake()
