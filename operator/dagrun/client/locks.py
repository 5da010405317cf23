"""Tells from the runs' statuses who holds each lock of a namespace, and who waits for it in which order."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from dagrun.api.messages import some
from dagrun.api.quota import QueuePolicy
from dagrun.api.status import LockStatus


@dataclass(frozen=True, slots=True)
class LockUser:
    """Describes a run, or a node of it, that holds a lock or waits for it."""

    run: str
    node: str | None
    since: float | None
    priority: int = 0
    message: str | None = None
    """What the operator says that a waiter waits for."""
    names: Sequence[str] = ()
    """All the locks that it takes at once."""

    def __str__(self) -> str:
        return f"{self.run}/{self.node}" if self.node else self.run


@dataclass(frozen=True, slots=True)
class LockView:
    name: str
    holders: list[LockUser] = field(default_factory=list)
    waiters: list[LockUser] = field(default_factory=list)

    def explain(self, position: int) -> str:
        """Says what the waiter at this place, from 1, waits for."""
        own, first = self.waiters[position - 1], self.waiters[0]
        if not self.holders:  # It lacks another of its locks, or a holder's pod is still stopping.
            if others := [name for name in own.names if name != self.name]:
                return "; ".join(filter(None, [f"takes {self.name} only together with {some(others)}", own.message]))
            return own.message or f"waits for the lock {self.name}"
        holders = some([str(each) for each in self.holders[:3]], 3, len(self.holders))
        why = f"has priority {first.priority}" if first.priority > own.priority else "asked earlier"
        ahead = f"; next is {first}, which {why}" if position > 1 else ""
        return f"#{position} of {len(self.waiters)} for the lock {self.name}, held by {holders}{ahead}"


def lock_views(
    claims: Iterable[tuple[str, str | None, LockStatus, str | None]], policy: QueuePolicy
) -> Sequence[LockView]:
    """Returns the locks by name. Each claim comes with its run, its node and its message."""
    locks: dict[str, LockView] = {}

    def rank(claim: LockStatus) -> tuple[int, int]:
        return -policy.priority(claim.priority or 0), claim.ticket

    for run, node, claim, message in sorted(claims, key=lambda each: rank(each[2])):
        user = LockUser(run, node, claim.held_at or claim.since, -rank(claim)[0], message, claim.names)
        for name in claim.names if user.since else ():
            lock = locks.setdefault(name, LockView(name))
            (lock.holders if claim.held_at else lock.waiters).append(user)
    return [locks[name] for name in sorted(locks)]
