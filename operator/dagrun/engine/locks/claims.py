"""Defines a claim on locks, and one lock with its holders and its waiters."""

import bisect
from collections import Counter
from dataclasses import dataclass, field
from enum import Enum, auto
from operator import attrgetter
from typing import NamedTuple

from dagrun.api.status import LockStatus
from dagrun.definition.locks import LockSpec
from dagrun.engine.facts import RunId

RUN_PATH = ""

_by_rank = attrgetter("rank")


class Holder(NamedTuple):
    """Identifies a node, a sub-graph or, by `RUN_PATH`, a whole run."""

    run: RunId
    path: str

    def __str__(self) -> str:
        return f"{self.run.name}/{self.path}" if self.path else self.run.name


class ClaimState(Enum):
    WAITING = auto()
    RESTORED = auto()
    """A status says that it holds its locks, or an edit has added one. It counts once all claims and Jobs are known."""
    HELD = auto()


@dataclass(slots=True, eq=False)
class LockClaim:
    """Holds one request for locks, which are granted all at once."""

    holder: Holder
    locks: tuple[LockSpec, ...]
    ticket: int
    since: float
    priority: int = 0
    state: ClaimState = ClaimState.WAITING
    held_at: float | None = None
    paused: bool = False
    """It keeps its ticket, and is granted nothing."""
    blocks: tuple[str, ...] = ()
    """The paths of the holders in its run that cannot end while it waits."""
    may_fail: bool = False
    """It is the claim of a node that has not started, which can be failed to end a deadlock."""
    is_service: bool = False
    submitted_at: float | None = None
    submitted_version: int | None = None
    retried: bool = False
    is_stored: bool = False
    """No Job that follows from its grant is created before a status shows that grant."""
    deadlock: str | None = None
    superseded_by: str | None = None
    waits_at: "Lock | None" = None
    rank: tuple[int, int] = (0, 0)

    @property
    def holds(self) -> bool:
        return self.state is not ClaimState.WAITING

    def limit_on(self, name: str) -> int:
        return next(each.limit for each in self.locks if each.name == name)

    def status(self) -> LockStatus:
        return LockStatus(
            names=[each.name for each in self.locks],
            ticket=self.ticket,
            priority=self.priority or None,
            since=None if self.paused and not self.holds else self.since,
            held_at=self.held_at,
            submitted_at=self.submitted_at,
            submitted_version=self.submitted_version,
            retried=self.retried or None,
        )


@dataclass(slots=True, eq=False)
class Lock:
    """Holds who has one lock, and who waits for it. The lowest limit among the holders and a waiter binds."""

    name: str
    holders: dict[Holder, dict[object, int]] = field(default_factory=dict)
    """For each holder, the limit that its claim and each of its resident attempts give."""
    claims: dict[LockClaim, None] = field(default_factory=dict)
    """Every claim that names it, whatever its state."""
    replacing: dict[LockClaim, None] = field(default_factory=dict)
    """Those of them that have `policy: Replace`."""
    lines: dict[int, list[LockClaim]] = field(default_factory=dict)
    """By limit and in order, the claims that it has turned away. A claim waits at only one of its locks."""
    _limits: Counter[int] = field(default_factory=Counter)

    def has_room(self, limit: int) -> bool:
        return len(self.holders) < min([limit, *self._limits])

    def next(self) -> LockClaim | None:
        """Returns the first waiter that it has room for."""
        return min((line[0] for limit, line in self.lines.items() if self.has_room(limit)), key=_by_rank, default=None)

    def add_holder(self, holder: Holder, source: object, limit: int) -> None:
        self.holders.setdefault(holder, {})[source] = limit
        self._limits[limit] += 1

    def remove_holder(self, holder: Holder, source: object) -> None:
        limit = self.holders[holder].pop(source)
        self._limits[limit] -= 1
        if not self._limits[limit]:
            del self._limits[limit]
        if not self.holders[holder]:
            del self.holders[holder]

    def add_waiter(self, claim: LockClaim) -> None:
        claim.waits_at = self
        bisect.insort(self.lines.setdefault(claim.limit_on(self.name), []), claim, key=_by_rank)

    def remove_waiter(self, claim: LockClaim) -> None:
        claim.waits_at, line = None, self.lines[limit := claim.limit_on(self.name)]
        del line[line.index(claim, bisect.bisect_left(line, claim.rank, key=_by_rank))]
        if not line:
            del self.lines[limit]

    def place_of(self, claim: LockClaim) -> int:
        """Returns how many waiters are ahead of this one."""
        return sum(bisect.bisect_left(line, claim.rank, key=_by_rank) for line in self.lines.values())
