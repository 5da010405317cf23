"""Runs the namespaces' loops for as long as this operator leads.

A session starts with no knowledge. It lists the runs' names and the quotas, and each namespace then reads its own runs.
It lists everything now and then, because a watch that expires does not tell which objects were deleted meanwhile.
"""

import asyncio
from collections.abc import Awaitable, Callable, Container, Iterator, Sequence
from functools import partial

from dagrun.adapters.run_facts import run_summaries
from dagrun.api.base import JsonObject
from dagrun.api.names import LABEL_RUN_UID
from dagrun.controller.leader.migration import migrate
from dagrun.controller.runs.namespace_loop import NamespaceLoop
from dagrun.controller.runs.recovery import FIRST_PAGE, RUNS_PER_LISTING, UNFINISHED, by_job, of_runs
from dagrun.controller.runs.services import Leadership
from dagrun.controller.runtime.tasks import Tasks, persist, wait_for
from dagrun.controller.runtime.unreadable import skipping_unreadable
from dagrun.kube.api import FROM_CACHE, PAGE_SIZE, TABLE, TOO_LONG, ApiError
from dagrun.kube.kinds import EVENT, JOB, LIMIT_RANGE, POD, QUOTA, RUN, STORE, TEMPLATE, Kind

# Runs first and pods last: whatever an earlier listing refers to, a later one has.
LISTED = (RUN, QUOTA, STORE, LIMIT_RANGE, JOB, POD)
WATCHED = (*LISTED, TEMPLATE, EVENT)
LABEL_SELECTORS = {JOB: LABEL_RUN_UID, POD: LABEL_RUN_UID}
FIELD_SELECTORS = {EVENT: "type=Warning"}

_MOST_CACHED_BYTES = 16 * 2**20
_LISTING = "the cluster's listing"
_SHORTEST_RELIST = 20.0
# Listing again takes at most this share of the time, however much there is to list.
_RELIST_SHARE = 1 / 150
_AFTER_WATCH_RESTART = 1.0
_DRAIN_PATIENCE = 2.0


def scopes(namespaces: Sequence[str]) -> list[str | None]:
    """Returns the namespaces to list and to watch, where None stands for the whole cluster."""
    return [*namespaces] or [None]


async def _persist_timed(listing: Callable[[], Awaitable[object]]) -> float:
    """Tries a listing until it works, and returns the seconds of the try that did."""
    loop = asyncio.get_running_loop()

    async def timed() -> float:
        began_at = loop.time()
        await listing()
        return loop.time() - began_at

    return await persist(timed)


class LeaderSession:
    """Lists the cluster, and routes listed and watched objects to one loop per namespace."""

    def __init__(self, leadership: Leadership, namespaces: Sequence[str], without: Container[Kind] = ()) -> None:
        """Serves the given namespaces, or all if none is given. The kinds in `without` are not listed."""
        self._without = without
        self.loops: dict[str, NamespaceLoop] = {}
        self._leading = False
        self._leadership = leadership
        self._scopes: list[str | None] = scopes(namespaces)
        self._listed: dict[str | None, dict[Kind, int]] = {scope: {} for scope in self._scopes}
        self._usage_listed = False
        self._began_at_version = 0
        self._relist = asyncio.Event()
        self._tasks = Tasks(self._fail)
        self._failure: BaseException | None = None

    async def run(self) -> None:
        """Lists, starts the loops and keeps listing, until it is cancelled or one of its loops has failed."""
        loop = asyncio.get_running_loop()
        try:
            took = await self._begin()
            while True:
                self._drop_vacant_loops()
                ended_at = loop.time()
                await wait_for(self._relist, max(_SHORTEST_RELIST, took / _RELIST_SHARE))
                if self._failure:
                    raise self._failure
                await asyncio.sleep(max(_AFTER_WATCH_RESTART, ended_at + 5 * took - loop.time()))
                if self._failure:
                    raise self._failure
                self._relist.clear()
                took = sum([await _persist_timed(partial(self._list, scope, LISTED)) for scope in self._scopes])
        finally:
            self._leading = False  # A late report must start no loop.
            self._tasks.cancel()
            for each in self.loops.values():
                each.cancel()

    async def drain(self) -> None:
        """Stops deciding, and gives the creates and writes that are under way a moment to finish."""
        self._leadership.draining.set()
        draining = [asyncio.ensure_future(each.drain()) for each in self.loops.values()]
        if draining:
            await asyncio.wait(draining, timeout=_DRAIN_PATIENCE)
        for each in draining:
            each.cancel()

    def watch_restarted(self) -> None:
        """Asks for a new listing, since a watch may have skipped changes."""
        self._relist.set()

    def report(self, kind: Kind, change: str | None, body: JsonObject) -> None:
        """Passes one watch event to the loop of its namespace."""
        metadata = body["metadata"]
        if kind in LISTED:
            loop = self._loop(metadata["namespace"])
            loop.see(kind, body)  # A deleted pod's last state may hold its outcome.
            if change == "DELETED":
                loop.lose(kind, metadata["uid"], int(metadata["resourceVersion"]))
        elif change != "DELETED" and (known := self.loops.get(metadata["namespace"])):
            if kind is EVENT:
                with skipping_unreadable(kind, body):
                    known.see_warning(body)
            else:
                known.see_template(metadata["name"])

    async def _begin(self) -> float:
        """Starts the loops as soon as the runs are known, then lists what holds slots.

        Returns the seconds that the listings took. Failed tries do not count, or an outage would put off the next one.
        """
        took = 0.0
        for scope in self._scopes:
            took += await _persist_timed(partial(self._list, scope, (QUOTA, STORE, LIMIT_RANGE)))
            took += await _persist_timed(partial(self._list_cached_runs, scope))
        self._began_at_version = max(listed[QUOTA] for listed in self._listed.values())
        self._leading = True
        for each in list(self.loops.values()):
            each.start(self._began_at_version)
        for scope in self._scopes:
            for kind, fields in UNFINISHED.items():
                took += await _persist_timed(partial(self._report_listing, kind, scope, LABEL_RUN_UID, fields))
        self._usage_listed = True
        for each in self.loops.values():
            each.recovery.note_usage_listed()
        for scope in self._scopes:
            self._tasks.spawn(persist(partial(self._list_warnings, scope)))
            self._tasks.spawn(migrate(self._leadership.api, scope))
        return took

    def _loop(self, namespace: str) -> NamespaceLoop:
        if namespace not in self.loops:
            listed = self._listed.get(namespace) or self._listed.get(None) or {}
            self.loops[namespace] = NamespaceLoop(namespace, self._leadership, listed, self._fail)
            if self._usage_listed:
                self.loops[namespace].recovery.note_usage_listed()
            if self._leading:
                self.loops[namespace].start(self._began_at_version)
        return self.loops[namespace]

    async def _list(self, scope: str | None, kinds: Sequence[Kind]) -> None:
        """Lists these kinds in the scope, and tells the loops what is there and what is gone."""
        for kind in (each for each in kinds if each not in self._without):
            listings = [await self._report_listing(kind, scope, *each) for each in self._selectors(kind, scope)]
            self._listed[scope][kind] = version = min(version for version, _ in listings)
            uids = set[str]().union(*(uids for _, uids in listings))
            for loop in self._loops_in(scope):
                loop.listed(kind, version, uids)

    async def _list_cached_runs(self, scope: str | None) -> None:
        """Lists the runs' names from the API server's cache, which is many times as fast as reading every run.

        A run that the cache still lacks is found by its namespace's own listing, by a watch, or by the next listing.
        """
        query = {"includeObject": "Metadata", **FROM_CACHE}
        try:
            page = await self._leadership.api.request(
                "GET", RUN.path(scope), query=query, accept=TABLE, timeout=60, most_bytes=_MOST_CACHED_BYTES
            )
        except ApiError as error:
            if error.reason != TOO_LONG:
                raise
            await self._list(scope, [RUN])
        else:
            await self._report_page(RUN, page, int(page["metadata"]["resourceVersion"]))

    async def _report_listing(self, kind: Kind, scope: str | None, labels: str, fields: str) -> tuple[int, set[str]]:
        """Hands the objects that match to their loops, and returns the listing's version and their UIDs."""
        version, uids, table = 0, set[str](), kind is RUN
        pages = self._leadership.api.pages(
            kind, scope, labels=labels, fields=fields, table=table, first_limit=PAGE_SIZE if table else FIRST_PAGE
        )
        async for page in pages:
            version = int(page["metadata"]["resourceVersion"])
            uids.update(await self._report_page(kind, page, version))
        return version, uids

    async def _report_page(self, kind: Kind, page: JsonObject, version: int) -> list[str]:
        """Hands each object of a page to its loop, and returns their UIDs."""
        if kind is RUN:
            runs = run_summaries(page)
            for run in runs:
                await self._leadership.turns.take(_LISTING)
                self._loop(run.owner.namespace).see_summary(run, version)
            return [run.owner.uid for run in runs]
        for items in by_job(page["items"]):
            await self._leadership.turns.take(_LISTING)
            for item in items:
                self._loop(item["metadata"]["namespace"]).see(kind, item)
        return [item["metadata"]["uid"] for item in page["items"]]

    def _selectors(self, kind: Kind, scope: str | None) -> Iterator[tuple[str, str]]:
        """Yields the label and field selectors with which to list a kind.

        Ended runs keep their Jobs and pods for days. Those hold no slot and tell nothing new, so they are not listed.
        """
        yield LABEL_SELECTORS.get(kind, ""), UNFINISHED.get(kind, "")
        if kind in UNFINISHED:
            live = [uid for loop in self._loops_in(scope) for uid in loop.live_runs()]
            for start in range(0, len(live), RUNS_PER_LISTING):
                yield of_runs(live[start : start + RUNS_PER_LISTING]), ""

    async def _list_warnings(self, scope: str | None) -> None:
        async for page in self._leadership.api.pages(EVENT, scope, fields=FIELD_SELECTORS[EVENT]):
            for event in page["items"]:
                self.report(EVENT, None, event)

    def _loops_in(self, scope: str | None) -> list[NamespaceLoop]:
        return [loop for name, loop in self.loops.items() if scope in (None, name)]

    def _drop_vacant_loops(self) -> None:
        for name, loop in list(self.loops.items()):
            loop.see_template(None)
            if loop.vacant:
                self.loops.pop(name).cancel()

    def _fail(self, error: BaseException) -> None:
        self._failure = error
        self._relist.set()
