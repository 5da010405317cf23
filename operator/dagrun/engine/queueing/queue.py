"""Admits the waiting nodes of a namespace in the order in which they were queued, across all its runs.

A waiting entry blocks every later one that needs something it lacks. Entries with equal requests stand in one line, and
only a line's head is ever looked at, so a pass does not grow with the number of entries that wait.
"""

import bisect
import heapq
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice

from dagrun.api.quota import NODES
from dagrun.engine.facts import RunId
from dagrun.engine.queueing.caps import Caps
from dagrun.engine.queueing.resources import Amounts, PodRequests

# The ticket of an entry that a former leader admitted, and died before it had made all the Jobs.
FRONT = 0


@dataclass(slots=True, order=True)
class Entry:
    """Holds the place in the queue of one node, or of a group that is admitted as a whole."""

    ticket: int
    serial: int
    run: RunId = field(compare=False)
    nodes: tuple[str, ...] = field(compare=False)
    pods: tuple[PodRequests, ...] = field(compare=False)
    since: float = field(compare=False)


class AdmissionQueue:
    """Orders a namespace's waiting entries by ticket, and admits those that the caps have room for."""

    def __init__(self) -> None:
        self.size = 0
        """The number of nodes that wait."""
        self._lines: dict[tuple[PodRequests, ...], list[Entry]] = {}
        self._lacking: dict[tuple[PodRequests, ...], str] = {}
        self._last_ticket = FRONT
        self._serial = 0

    def join(
        self, run: RunId, nodes: tuple[str, ...], pods: tuple[PodRequests, ...], now: float, ticket: int | None
    ) -> Entry:
        """Adds an entry at the back, or at the place of a stored ticket."""
        if ticket is None:
            # Microseconds, so that a new leader's tickets follow the stored ones that it has not read yet.
            ticket = max(self._last_ticket + 1, int(now * 1e6))
        self._last_ticket = max(self._last_ticket, ticket)
        self._serial += 1
        entry = Entry(ticket, self._serial, run, nodes, pods, now)
        bisect.insort(self._lines.setdefault(pods, []), entry)
        self.size += len(nodes)
        return entry

    def leave(self, entry: Entry) -> None:
        line = self._lines[entry.pods]
        del line[bisect.bisect_left(line, entry)]
        self.size -= len(entry.nodes)
        if not line:
            del self._lines[entry.pods]

    def leave_all(self, run: RunId) -> None:
        for entry in [entry for line in self._lines.values() for entry in line if entry.run == run]:
            self.leave(entry)

    def admit(self, caps: Caps, used: Amounts) -> Iterator[Entry]:
        """Removes and yields the entries that may start, in order.

        The caller adds each to `used` before it takes the next.
        """
        self._lacking.clear()
        heads = [] if caps.hold else [line[0] for line in self._lines.values()]
        heapq.heapify(heads)
        awaited: dict[str, int] = {}
        while heads:
            entry = heapq.heappop(heads)
            demand = caps.demand(entry.pods)
            if caps.denial(demand):
                continue
            needs = {name: amount for name, amount in demand.amounts.items() if name in caps.hard}
            lacking = [
                name
                for name, amount in needs.items()
                if used.get(name, 0) + max(amount, awaited.get(name, 0)) > caps.hard[name]
            ]
            if NODES in lacking:
                return  # Every later entry needs a node too.
            if lacking:
                self._lacking[entry.pods] = lacking[0]
                awaited |= {name: max(amount, awaited.get(name, 0)) for name, amount in needs.items()}
                continue
            self.leave(entry)
            yield entry
            if entry.pods in self._lines:
                heapq.heappush(heads, self._lines[entry.pods][0])

    def explain(self, entry: Entry, caps: Caps) -> str:
        """Says what the entry waited for in the latest pass."""
        if caps.hold:
            return caps.hold
        if denial := caps.denial(caps.demand(entry.pods)):
            return denial
        lacking = self._lacking.get(entry.pods, NODES)
        return caps.describe(lacking) if lacking in caps.hard else "waits for its turn"

    def head(self, count: int) -> list[Entry]:
        return list(islice(heapq.merge(*self._lines.values()), count))
