"""Finds the nodes that wait for locks in a cycle.

A run, a sub-graph or a service holds its locks until certain nodes have ended. If one of those waits for a lock in
turn, the holder cannot end before that waiter has been granted its own.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from dagrun.api.messages import clip
from dagrun.api.node_paths import inner_prefix
from dagrun.engine.locks.claims import RUN_PATH, Holder, LockClaim
from dagrun.engine.locks.table import LockTable

_LINKS_SHOWN = 4

_Link = tuple[LockClaim, str, Holder]
"""A waiter, the lock that it lacks, and a holder of that."""


def mark_deadlocks(table: LockTable) -> None:
    """Marks the latest member of each cycle that the new waiters and holders have closed."""
    earlier = [claim for uid in table.new_holders for claim in table.of_run(uid).values()]
    suspects = [each for each in (*earlier, *table.new_waiters) if each.waits_at and each.blocks and not each.deadlock]
    table.new_waiters, table.new_holders = {}, {}
    graph = _WaitGraph(table, suspects)
    for suspect in reversed(suspects):
        while suspect in graph.stuck:
            cycle = graph.cycle_from(suspect)
            first = max(range(len(cycle)), key=lambda index: (cycle[index][0].may_fail, cycle[index][0].ticket))
            victim = cycle[first][0]
            if victim.may_fail:
                victim.deadlock = _in_words(cycle[first:] + cycle[:first])
                table.changed[victim.holder] = None
            graph.free([victim])


def _in_words(cycle: list[_Link]) -> str:
    links = [
        f"{clip(str(waiter.holder), 100)} waits for the lock {clip(name, 100)}, which {clip(str(holder), 100)} holds"
        for waiter, name, holder in cycle[:_LINKS_SHOWN]
    ]
    return "; ".join(links) + (f"; and {len(cycle) - _LINKS_SHOWN} more" if len(cycle) > _LINKS_SHOWN else "")


class _WaitGraph:
    """Holds the waiters that can be reached from some, and works out which of them can never be granted."""

    def __init__(self, table: LockTable, suspects: Iterable[LockClaim]) -> None:
        self.stuck = dict.fromkeys(suspects)
        self._table = table
        self._by_run: dict[str, dict[str, list[LockClaim]]] = {}
        self._waiters: dict[str, dict[int, list[LockClaim]]] = {}
        """By lock and limit."""
        self._holders: dict[str, dict[Holder, int]] = {}
        """By lock, those that cannot end, each with its limit."""
        self._inside: dict[Holder, dict[LockClaim, None]] = {}
        """The stuck waiters that keep each holder from ending, the latest last."""
        self._around: defaultdict[LockClaim, list[Holder]] = defaultdict(list)
        self._held: defaultdict[Holder, list[str]] = defaultdict(list)
        self._lacking: defaultdict[LockClaim, dict[str, None]] = defaultdict(dict)
        pending = list(self.stuck)
        for waiter in pending:  # A waiter adds those that keep its locks' holders from ending.
            for name, limit, _ in waiter.locks:
                if name not in self._holders:
                    fresh = dict.fromkeys(each for each in self._explore(name) if each not in self.stuck)
                    self.stuck |= fresh
                    pending += fresh
                if waiter.holder not in self._holders[name]:
                    self._waiters[name].setdefault(limit, []).append(waiter)
                    self._lacking[waiter][name] = None
        with_room = [waiter for name in self._holders for waiter in self._reconsider(name)]
        self.free([*with_room, *(waiter for waiter in pending if not self._lacking[waiter])])

    def free(self, waiters: list[LockClaim]) -> None:
        """Takes these waiters to end, and with them every holder and waiter that then can."""
        while waiters:
            locks: dict[str, None] = {}
            for waiter in (each for each in waiters if each in self.stuck):
                del self.stuck[waiter]
                for holder in self._around[waiter]:
                    del self._inside[holder][waiter]
                    for name in () if self._inside[holder] else self._held[holder]:
                        del self._holders[name][holder]
                        locks[name] = None
            waiters = [waiter for name in locks for waiter in self._reconsider(name)]

    def cycle_from(self, waiter: LockClaim) -> list[_Link]:
        """Follows what a stuck waiter waits for, until that repeats."""
        path: dict[LockClaim, _Link] = {}
        while waiter not in path:
            name = next(iter(self._lacking[waiter]))
            holder = next(iter(self._holders[name]))
            path[waiter] = waiter, name, holder
            waiter = waiter if waiter in self._inside[holder] else next(reversed(self._inside[holder]))
        return list(path.values())[list(path).index(waiter) :]

    def _explore(self, name: str) -> Iterator[LockClaim]:
        self._holders[name], self._waiters[name] = {}, {}
        for holder, limits in self._table.locks[name].holders.items():
            if holder not in self._inside and holder.path in self._table.of_run(holder.run.uid):
                self._inside[holder] = dict.fromkeys(self._waiters_inside(holder))
                for waiter in self._inside[holder]:
                    self._around[waiter].append(holder)
                    yield waiter
            if self._inside.get(holder):
                self._holders[name][holder] = min(limits.values())
                self._held[holder].append(name)

    def _waiters_inside(self, holder: Holder) -> list[LockClaim]:
        claims = self._table.of_run(holder.run.uid)
        if holder.run.uid not in self._by_run:
            found = self._by_run[holder.run.uid] = {}
            for claim in (each for each in claims.values() if each.waits_at and not each.deadlock):
                for path in claim.blocks if claim.may_fail else (*claim.blocks, *_within(claim, claims)):
                    found.setdefault(path, []).append(claim)
        return sorted(self._by_run[holder.run.uid].get(holder.path, ()), key=lambda claim: claim.ticket)

    def _reconsider(self, name: str) -> Iterator[LockClaim]:
        """Yields the waiters that lack nothing, now that fewer holders of this lock are stuck."""
        holders, lines = self._holders[name], self._waiters[name]
        lowest = min(holders.values(), default=1)
        for limit in [each for each in lines if len(holders) < min(each, lowest)]:
            for waiter in lines.pop(limit):
                del self._lacking[waiter][name]
                if not self._lacking[waiter]:
                    yield waiter


def _within(claim: LockClaim, paths: Iterable[str]) -> list[str]:
    """Returns the paths inside a run or a sub-graph that has to wait for its locks after it has started."""
    prefix = "" if claim.holder.path == RUN_PATH else inner_prefix(claim.holder.path)
    return [path for path in paths if path.startswith(prefix) and path != claim.holder.path]
