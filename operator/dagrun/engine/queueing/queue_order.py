"""Says in which order the waiting nodes of a namespace get their turn.

The higher priority goes first, then under FairShare the smaller share, and then whoever was denied first.
"""

import bisect
import heapq
import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Protocol

from dagrun.engine.facts import RunId
from dagrun.engine.queueing.resources import PodRequests
from dagrun.engine.queueing.service_room import ServiceClaim
from dagrun.engine.queueing.shares import Shares
from dagrun.engine.workers.states import WorkerRequest

# The ticket of an entry that a former leader admitted, and died before it had made all the Jobs.
FRONT = 0

Rank = tuple[float, float, int, int]
"""An entry's sort key. The lowest goes first."""

_by_ticket = attrgetter("ticket", "serial")
_by_rank = attrgetter("rank")


class RunLimit(Protocol):
    """Holds back the entries of one run, whatever room the caps have."""

    @property
    def cause(self) -> str | None:
        """Says why they have to wait, if they do."""


@dataclass(slots=True, eq=False)
class Entry:
    """Holds the place in the queue of a node, of a group that is admitted as a whole, or of a range of items."""

    ticket: int
    serial: int
    """Tells apart entries with the same ticket."""
    run: RunId
    nodes: tuple[str, ...]
    pods: tuple[PodRequests, ...]
    since: float
    length: int = 1
    """For a range, the number of its items. They are admitted one by one, and the other fields are the first one's."""
    claim: ServiceClaim | None = None
    """For a service, the room that it needs with its descendants."""
    priority: int = 0
    workers: WorkerRequest | None = None
    """For a node that runs on a worker. It needs a slot only if none of those is free."""
    limit: RunLimit | None = None


class Tickets:
    """Gives out the tickets that record an order in the rows."""

    def __init__(self) -> None:
        self._last_ticket = FRONT

    def take(self, count: int, now: float, stored: int | None) -> int:
        """Returns the first of `count` consecutive tickets: at the back, or at a stored place."""
        # Microseconds, so that a new leader's tickets follow the stored ones that it has not read yet.
        first = max(self._last_ticket + 1, int(now * 1e6)) if stored is None else stored
        self._last_ticket = max(self._last_ticket, first + count - 1)
        return first


@dataclass(slots=True, eq=False)
class _Peers:
    """Holds the entries of one priority and one share, by ticket."""

    priority: float
    share: str
    entries: list[Entry] = field(default_factory=list)
    rank: Rank = (0, 0, 0, 0)
    """That of the first entry."""

    def ranked(self) -> Iterator[tuple[Rank, Entry]]:
        return (((self.rank[0], self.rank[1], entry.ticket, entry.serial), entry) for entry in self.entries)


class OrderedEntries:
    """Keeps entries in order. When a share changes its size, all its entries move at the cost of one."""

    def __init__(self, shares: Shares, by_share: "dict[str, dict[OrderedEntries, None]]") -> None:
        """`by_share` is kept up to date with the instances that have entries of each share."""
        self._shares = shares
        self._by_share = by_share
        self._ordered: list[_Peers] = []
        self._peers: dict[str, dict[float, _Peers]] = {}
        self._peers_of: dict[Entry, _Peers] = {}

    def __bool__(self) -> bool:
        return bool(self._ordered)

    def __contains__(self, entry: Entry) -> bool:
        return entry in self._peers_of

    @property
    def first(self) -> Entry:
        return self._ordered[0].entries[0]

    @property
    def rank(self) -> Rank:
        """Returns the rank of the first entry."""
        return self._ordered[0].rank

    def ranked(self, count: int) -> Iterator[tuple[Rank, Entry]]:
        """Yields the entries in order. Only the first `count` can be relied on."""
        return heapq.merge(*(peers.ranked() for peers in self._ordered[:count]), key=lambda each: each[0])

    def add(self, entry: Entry) -> None:
        priority = math.inf if entry.ticket == FRONT else self._shares.policy.priority(entry.priority)
        share = self._shares.of_run(entry.run)
        if (peers := self._peers.setdefault(share, {}).get(priority)) is None:
            peers = self._peers[share][priority] = _Peers(priority, share)
            self._by_share.setdefault(share, {})[self] = None
        self._peers_of[entry] = peers
        if not peers.entries:
            peers.entries.append(entry)
            self._place(peers)
        elif _by_ticket(entry) > _by_ticket(peers.entries[-1]):
            peers.entries.append(entry)
        else:
            self._lift(peers)
            bisect.insort(peers.entries, entry, key=_by_ticket)
            self._place(peers)

    def remove(self, entry: Entry) -> None:
        peers = self._peers_of.pop(entry)
        if entry is not peers.entries[0]:
            del peers.entries[bisect.bisect_left(peers.entries, _by_ticket(entry), key=_by_ticket)]
            return
        self._lift(peers)
        del peers.entries[0]
        if peers.entries:
            self._place(peers)
            return
        del self._peers[peers.share][peers.priority]
        if not self._peers[peers.share]:
            del self._peers[peers.share], self._by_share[peers.share][self]
            if not self._by_share[peers.share]:
                del self._by_share[peers.share]

    def resize(self, share: str) -> None:
        """Moves the entries of a share whose size has changed."""
        for peers in self._peers[share].values():
            self._lift(peers)
            self._place(peers)

    def _lift(self, peers: _Peers) -> None:
        del self._ordered[bisect.bisect_left(self._ordered, peers.rank, key=_by_rank)]

    def _place(self, peers: _Peers) -> None:
        peers.rank = -peers.priority, self._shares.size(peers.share), peers.entries[0].ticket, peers.entries[0].serial
        bisect.insort(self._ordered, peers, key=_by_rank)
