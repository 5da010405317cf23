"""Admits the waiting nodes of a namespace that fit its caps, across all its runs, in the order of `queue_order.py`.

A waiting entry blocks every later one that needs something it lacks. Entries with equal requests stand in one line, and
only a line's head is ever looked at, so a pass does not grow with the number of entries that wait.

An entry that must wait for a service to end blocks only the services of other runs, since that service's
descendants may stand behind it. One that waits for a busy worker, or for its own run's limit, blocks nobody.
"""

import heapq
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import islice

from dagrun.api.messages import counted
from dagrun.api.node_paths import later_item
from dagrun.api.quota import NODES
from dagrun.api.waits import WAITS_FOR_WORKER
from dagrun.engine.facts import RunId
from dagrun.engine.queueing.caps import Caps
from dagrun.engine.queueing.queue_order import Entry, OrderedEntries, RunLimit, Tickets
from dagrun.engine.queueing.resources import Amounts, PodRequests, demand_of
from dagrun.engine.queueing.service_room import ServiceClaim, ServiceRoom
from dagrun.engine.queueing.shares import Shares
from dagrun.engine.work_budget import GLANCE, Budget
from dagrun.engine.workers.pools import WorkerPools
from dagrun.engine.workers.states import WorkerRequest

_LineKey = tuple[tuple[PodRequests, ...], ServiceClaim | None, WorkerRequest | None, RunLimit | None]


@dataclass(slots=True, eq=False)
class _Line:
    """Holds the entries that have the same requests, in order."""

    pods: tuple[PodRequests, ...]
    claim: ServiceClaim | None
    workers: WorkerRequest | None
    limit: RunLimit | None
    resources: frozenset[str]
    """What they request, whatever the caps are."""
    entries: OrderedEntries
    count: int = 0
    """How many entries it has, with those that a pass has set aside."""
    caps: Caps | None = None
    """The caps that the next two fields were worked out for."""
    needs: Amounts = field(default_factory=dict)
    denial: str | None = None

    @property
    def hindrance(self) -> str | None:
        """Says what keeps its entries waiting however many slots are free, if anything does."""
        return self.denial or (self.limit.cause if self.limit else None)

    def measure(self, caps: Caps) -> None:
        if caps is not self.caps:
            demand = caps.demand(self.pods)
            self.caps, self.denial = caps, caps.denial(demand) or (self.claim.denial(caps) if self.claim else None)
            self.needs = {name: amount for name, amount in demand.amounts.items() if name in caps.hard}


class AdmissionQueue:
    """Holds a namespace's waiting entries, and admits those that the caps have room for."""

    def __init__(self) -> None:
        self.size = 0
        """The number of nodes that wait."""
        self.for_workers: Counter[str | None] = Counter()
        """How many of them run on workers: by their run's UID, and under None in all."""
        self.pools = WorkerPools()
        self.wanted: Counter[str] = Counter()
        """What the entries ask for that lacked something in the latest pass."""
        self.shares = Shares()
        self._tickets = Tickets()
        self._by_share: dict[str, dict[OrderedEntries, None]] = {}
        self.service_room = ServiceRoom()
        self._lines: dict[_LineKey, _Line] = {}
        self._by_run: dict[str, dict[Entry, _Line]] = {}
        self._requested: Counter[frozenset[str]] = Counter()
        """How many lines request each set of resources."""
        self._lacking: dict[_Line, str] = {}
        self._behind_services: set[_Line] = set()
        self._serial = 0

    def join(
        self,
        run: RunId,
        nodes: tuple[str, ...],
        pods: tuple[PodRequests, ...],
        now: float,
        ticket: int | None,
        length: int = 1,
        claim: ServiceClaim | None = None,
        priority: int = 0,
        workers: WorkerRequest | None = None,
        limit: RunLimit | None = None,
    ) -> Entry:
        """Adds an entry at the back, or at the place of a stored ticket."""
        self._serial += 1
        ticket = self._tickets.take(length, now, ticket)
        entry = Entry(ticket, self._serial, run, nodes, pods, now, length, claim, priority, workers, limit)
        if (line := self._lines.get(key := (pods, claim, workers, limit))) is None:
            resources, entries = frozenset(demand_of(pods, ()).amounts), OrderedEntries(self.shares, self._by_share)
            line = self._lines[key] = _Line(*key, resources, entries)
            self._requested[line.resources] += 1
        self._insert(entry, line)
        return entry

    def leave(self, entry: Entry) -> None:
        line = self._remove(entry)
        if not line.count:
            del self._lines[line.pods, line.claim, line.workers, line.limit]
            self._requested[line.resources] -= 1
            if not self._requested[line.resources]:
                del self._requested[line.resources]

    def set_caps(self, caps: Caps) -> None:
        """Orders the entries by the policy of new caps. Every resident must then be charged to its share again."""
        is_new = caps.policy != self.shares.policy
        self.shares.start_over(caps.policy, caps.hard)
        if is_new:
            self._by_share.clear()
            for line in self._lines.values():
                line.entries = OrderedEntries(self.shares, self._by_share)
            pairs = (pair for entries in self._by_run.values() for pair in entries.items())
            for entry, line in sorted(pairs, key=lambda pair: pair[0].ticket):
                line.entries.add(entry)

    def set_labels(self, run: RunId, labels: Mapping[str, str]) -> bool:
        """Takes a run's labels, and returns whether it has moved to another share."""
        before = self.shares.of_run(run)
        self.shares.labels[run.uid] = labels
        if has_moved := self.shares.of_run(run) != before:
            for entry, line in self._by_run.get(run.uid, {}).items():
                line.entries.remove(entry)
                line.entries.add(entry)
        return has_moved

    def leave_all(self, run_uid: str) -> None:
        for entry in reversed(list(self._by_run.get(run_uid, ()))):
            self.leave(entry)
        self.service_room.release_all(run_uid)

    def split(self, entry: Entry, length: int) -> Entry:
        """Gives the first items of a range an entry of their own, and returns it. Every item keeps its place."""
        line, head = self._remove(entry), replace(entry, length=length)
        entry.ticket, entry.length = entry.ticket + length, entry.length - length
        entry.nodes = (later_item(entry.nodes[0], length),)
        self._insert(head, line)
        self._insert(entry, line)
        return head

    def admit(
        self, caps: Caps, used: Amounts, budget: Budget, may_start: Callable[[Entry, Amounts], bool]
    ) -> Iterator[Entry]:
        """Removes and yields the entries that may start, in order, until the budget is exhausted.

        The caller adds each to `used` before it takes the next. An entry that fits, but for which `may_start` is false,
        stays in the queue, and the room for it is kept free.
        """
        self._lacking.clear()
        self.wanted.clear()
        self._behind_services.clear()
        self._resize_shares()
        set_aside: list[Entry] = []
        try:
            yield from () if caps.hold else self._admit(caps, used, budget, may_start, set_aside)
        finally:
            for entry in reversed(set_aside):
                if line := self._by_run.get(entry.run.uid, {}).get(entry):
                    line.entries.add(entry)

    def _admit(
        self, caps: Caps, used: Amounts, budget: Budget, may_start: Callable[[Entry, Amounts], bool], aside: list[Entry]
    ) -> Iterator[Entry]:
        heads = [(line.entries.rank, line) for line in self._lines.values()]
        heapq.heapify(heads)
        awaited: dict[str, int] = {}
        kept_free: Counter[str] = Counter()
        blocked: set[str] = set()
        while heads and not budget.exhausted:
            rank, line = heapq.heappop(heads)
            if line.entries and line.entries.rank == rank:  # Otherwise an admission has made its share larger.
                budget.spend(0 if line.caps is caps else 1 + len(line.pods) * GLANCE)
                line.measure(caps)
                needs = line.needs
                if line.hindrance:
                    continue
                if line.workers and self.pools.free_worker(line.workers):
                    if taken := next((name for name in needs if name in blocked or used[name] > caps.hard[name]), None):
                        self._lacking[line] = taken
                        continue
                    needs = {}
                elif (line.workers and not self.pools.room(line.workers)) or (
                    self.service_room.granted and self._waits_for_services(line, caps)
                ):
                    continue
                lacking = [
                    name
                    for name, amount in needs.items()
                    if used.get(name, 0) + kept_free[name] + max(amount, awaited.get(name, 0)) > caps.hard[name]
                ]
                if lacking:
                    self._note_lack(line, lacking)
                    awaited |= {name: max(amount, awaited.get(name, 0)) for name, amount in line.needs.items()}
                    if not blocked.issuperset(lacking):
                        blocked.update(lacking)
                        if not any(map(blocked.isdisjoint, self._requested)):
                            return  # Every later entry needs something that is lacking.
                    continue
                entry = line.entries.first
                if may_start(entry, line.needs):
                    entry = self.split(entry, 1) if entry.length > 1 else entry
                    self.leave(entry)
                    yield entry
                    self._resize_shares()
                else:
                    kept_free.update({name: amount * self._pods_for(line) for name, amount in needs.items()})
                    line.entries.remove(entry)
                    aside.append(entry)
            if line.entries:
                heapq.heappush(heads, (line.entries.rank, line))

    def _note_lack(self, line: _Line, lacking: list[str]) -> None:
        self._lacking[line] = NODES if NODES in lacking else lacking[0]
        if self.pools:  # Under FairShare, the first item's slot changes who is next.
            count = 1 if self.shares.policy.is_fair else self._pods_for(line)
            self.wanted.update({name: amount * count for name, amount in line.needs.items()})

    def _pods_for(self, line: _Line) -> int:
        """Returns how many times the line's first entry needs its requests."""
        length = line.entries.first.length
        return min(length, self.pools.room(line.workers)) if line.workers else length

    def explain(self, entry: Entry, caps: Caps) -> str:
        """Says what the entry waited for in the latest pass."""
        if caps.hold:
            return caps.hold
        line = self._by_run[entry.run.uid][entry]
        line.measure(caps)
        if hindrance := line.hindrance:
            return hindrance
        if line.workers and line not in self._lacking and not self.pools.room(line.workers):
            return f"{WAITS_FOR_WORKER}: {counted(line.workers.max, 'worker')} may run at once"
        others = (name for name in self._lacking.values() if name in line.needs)
        lacking = self._lacking.get(line) or next(others, NODES)
        cause = caps.describe(lacking) if lacking in caps.hard else "waits for its turn"
        return f"{cause}, and services hold the room that it needs" if line in self._behind_services else cause

    def head(self, count: int) -> list[Entry]:
        """Returns the first entries, in the order that the shares give them now."""
        lines = heapq.nsmallest(count, (line.entries for line in self._lines.values()), key=lambda each: each.rank)
        merged = heapq.merge(*(each.ranked(count) for each in lines), key=lambda each: each[0])
        return [entry for _, entry in islice(merged, count)]

    def _resize_shares(self) -> None:
        changed, self.shares.changed = self.shares.changed, set()
        for share in changed:
            for entries in self._by_share.get(share, ()):
                entries.resize(share)

    def _waits_for_services(self, line: _Line, caps: Caps) -> bool:
        """Returns whether the line's entries must wait for an admitted service to end, and notes that."""
        room, claim = self.service_room, line.claim
        if claim and claim in room:
            return False
        lacking = room.lacking(claim.amounts(caps)[1] if claim else line.needs, caps)
        overtakes = claim is not None and bool(self._behind_services) and claim.run_uid not in room.granted
        if lacking or overtakes:
            self._behind_services.add(line)
            self._lacking[line] = lacking or NODES
        return line in self._behind_services

    def _insert(self, entry: Entry, line: _Line) -> None:
        line.entries.add(entry)
        line.count += 1
        self._by_run.setdefault(entry.run.uid, {})[entry] = line
        self._count(entry, +1)

    def _remove(self, entry: Entry) -> _Line:
        line = self._by_run[entry.run.uid].pop(entry)
        if not self._by_run[entry.run.uid]:
            del self._by_run[entry.run.uid]
        if entry in line.entries:
            line.entries.remove(entry)
        line.count -= 1
        self._count(entry, -1)
        return line

    def _count(self, entry: Entry, sign: int) -> None:
        self.size += (change := sign * len(entry.nodes) * entry.length)
        for key in (entry.run.uid, None) if entry.workers else ():
            self.for_workers[key] += change
            if not self.for_workers[key]:
                del self.for_workers[key]
