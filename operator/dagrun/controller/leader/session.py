"""Runs the namespaces' loops for as long as this operator leads.

A session starts with no knowledge, and admits nothing before it has listed the runs' names and all that holds a slot.
Each namespace then reads its own runs. The session lists again now and then, because a watch that expires does not tell
which objects were deleted meanwhile.
"""

import asyncio
from collections.abc import Iterator, Sequence
from functools import partial

from dagrun.adapters.run_facts import run_summaries
from dagrun.api.base import JsonObject
from dagrun.api.names import LABEL_RUN_UID
from dagrun.controller.leader.migration import migrate
from dagrun.controller.runs.namespace_loop import NamespaceLoop
from dagrun.controller.runs.recovery import RUNS_PER_LISTING, of_runs
from dagrun.controller.runs.services import Leadership
from dagrun.controller.runtime.tasks import Tasks, persist, wait_for
from dagrun.controller.runtime.unreadable import skipping_unreadable
from dagrun.kube.kinds import EVENT, JOB, LIMIT_RANGE, POD, QUOTA, RUN, TEMPLATE, Kind

# Runs first and pods last: whatever an earlier listing refers to, a later one has.
LISTED = (RUN, QUOTA, LIMIT_RANGE, JOB, POD)
WATCHED = (*LISTED, TEMPLATE, EVENT)
LABEL_SELECTORS = {JOB: LABEL_RUN_UID, POD: LABEL_RUN_UID}
FIELD_SELECTORS = {EVENT: "type=Warning"}

_UNFINISHED = {JOB: "status.successful=0", POD: "status.phase!=Succeeded,status.phase!=Failed"}
_SHORTEST_RELIST = 20.0
# Listing again takes at most this share of the time, however much there is to list.
_RELIST_SHARE = 1 / 150
_AFTER_WATCH_RESTART = 1.0
_DRAIN_PATIENCE = 2.0


def scopes(namespaces: Sequence[str]) -> list[str | None]:
    """Returns the namespaces to list and to watch, where None stands for the whole cluster."""
    return [*namespaces] or [None]


class LeaderSession:
    """Lists the cluster, and routes listed and watched objects to one loop per namespace."""

    def __init__(self, leadership: Leadership, namespaces: Sequence[str]) -> None:
        """Serves the given namespaces, or all if none is given."""
        self.loops: dict[str, NamespaceLoop] = {}
        self.ready = asyncio.Event()
        self._leadership = leadership
        self._scopes: list[str | None] = scopes(namespaces)
        self._listed: dict[str | None, dict[Kind, int]] = {scope: {} for scope in self._scopes}
        self._relist = asyncio.Event()
        self._tasks = Tasks(self._fail)
        self._failure: BaseException | None = None

    async def run(self) -> None:
        """Lists, starts the loops and keeps listing, until it is cancelled or one of its loops has failed."""
        loop = asyncio.get_running_loop()
        try:
            while True:
                self._relist.clear()
                took = sum([await persist(partial(self._list, scope)) for scope in self._scopes])
                if not self.ready.is_set():
                    self.ready.set()
                    for each in self.loops.values():
                        each.start()
                    for scope in self._scopes:
                        self._tasks.spawn(persist(partial(self._list_warnings, scope)))
                        self._tasks.spawn(migrate(self._leadership.api, scope))
                self._drop_vacant_loops()
                ended_at = loop.time()
                await wait_for(self._relist, max(_SHORTEST_RELIST, took / _RELIST_SHARE))
                if self._failure:
                    raise self._failure
                await asyncio.sleep(max(_AFTER_WATCH_RESTART, ended_at + 5 * took - loop.time()))
                if self._failure:
                    raise self._failure
        finally:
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

    def _loop(self, namespace: str) -> NamespaceLoop:
        if namespace not in self.loops:
            listed = self._listed.get(namespace) or self._listed.get(None) or {}
            self.loops[namespace] = NamespaceLoop(namespace, self._leadership, listed, self._fail)
            if self.ready.is_set():
                self.loops[namespace].start()
        return self.loops[namespace]

    async def _list(self, scope: str | None) -> float:
        """Lists every kind in the scope, reports the objects to their loops, and returns the seconds it took."""
        began_at = asyncio.get_running_loop().time()
        for kind in LISTED:
            uids: set[str] = set()
            versions: list[int] = []
            for labels, fields in self._selectors(kind, scope):
                async for page in self._leadership.api.pages(
                    kind, scope, labels=labels, fields=fields, table=kind is RUN
                ):
                    versions.append(int(page["metadata"]["resourceVersion"]))
                    uids.update(await self._report_page(kind, page, versions[-1]))
            self._listed[scope][kind] = min(versions)
            for loop in self._loops_in(scope):
                loop.listed(kind, min(versions), uids)
        return asyncio.get_running_loop().time() - began_at

    async def _report_page(self, kind: Kind, page: JsonObject, version: int) -> list[str]:
        """Hands each object of a page to its loop, and returns their UIDs."""
        if kind is RUN:
            runs = run_summaries(page)
            for run in runs:
                await self._leadership.turns.take()
                self._loop(run.owner.namespace).see_summary(run, version)
            return [run.owner.uid for run in runs]
        for item in page["items"]:
            await self._leadership.turns.take()
            self._loop(item["metadata"]["namespace"]).see(kind, item)
        return [item["metadata"]["uid"] for item in page["items"]]

    def _selectors(self, kind: Kind, scope: str | None) -> Iterator[tuple[str, str]]:
        """Yields the label and field selectors with which to list a kind.

        Ended runs keep their Jobs and pods for days. Those hold no slot and tell nothing new, so they are not listed.
        """
        yield LABEL_SELECTORS.get(kind, ""), _UNFINISHED.get(kind, "")
        if kind in _UNFINISHED:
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
