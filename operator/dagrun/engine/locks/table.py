"""Grants the locks of a namespace, by priority and then in the order of asking.

A lock is held through a claim, and through each resident attempt whose Job names it. So it is not free before its
holder's containers have stopped, whatever became of their run. A waiter that lacks one of its locks blocks nobody.
"""

import heapq
from collections.abc import Iterator, Mapping
from itertools import islice

from dagrun.api.quota import QueuePolicy
from dagrun.api.status import LockStatus
from dagrun.definition.locks import LockSpec
from dagrun.engine.attempt_state import AttemptState
from dagrun.engine.facts import HeldLock
from dagrun.engine.locks.claims import RUN_PATH, ClaimState, Holder, Lock, LockClaim
from dagrun.engine.queueing.queue_order import Tickets

# When a lock changes hands, only the statuses of this many waiters are written again.
TOLD_WHO_HOLDS = 10
# A lock with a high limit may come free for thousands, and the rest of those get it in the next pass.
_TRIES_AT_ONCE = 200


class LockTable:
    """Holds a namespace's locks and the claims on them."""

    def __init__(self) -> None:
        self.locks: dict[str, Lock] = {}
        self.changed: dict[Holder, None] = {}
        """Those whose claim has been granted, taken back or given a verdict, and whose run is yet to be told."""
        self.waits: list[float] = []
        """How long each claim had waited that was granted since this list was emptied."""
        self.new_waiters: dict[LockClaim, None] = {}
        self.new_holders: dict[str, None] = {}
        """The runs in which a claim has been granted that an earlier waiter may keep from ending."""
        self.contested: dict[Lock, None] = {}
        """The locks with `policy: Replace` that have a new claim."""
        self.restored: dict[str, dict[LockClaim, None]] = {}
        """By the UID of their run, the claims that `confirm` has yet to judge."""
        self._claims: dict[str, dict[str, LockClaim]] = {}
        self._attempts: dict[AttemptState, tuple[HeldLock, ...]] = {}
        self._freed: dict[Lock, None] = {}
        self._tickets = Tickets()
        self._policy = QueuePolicy()

    @property
    def has_work(self) -> bool:
        """Returns whether something waits for the namespace's claims to be all known."""
        return bool(self._freed or self.restored or self.new_waiters or self.new_holders or self.contested)

    def of_run(self, run_uid: str) -> Mapping[str, LockClaim]:
        """Returns the run's claims by path."""
        return self._claims.get(run_uid, {})

    def claims(self) -> Iterator[LockClaim]:
        return (claim for claims in self._claims.values() for claim in claims.values())

    def set_policy(self, policy: QueuePolicy) -> None:
        before, self._policy = self._policy, policy
        for claim in self.claims() if policy.max_priority != before.max_priority else ():
            if lock := claim.waits_at:
                lock.remove_waiter(claim)
                self._line_up(claim, lock)

    def ask(
        self,
        holder: Holder,
        locks: tuple[LockSpec, ...],
        priority: int,
        stored: LockStatus | None,
        now: float,
        *,
        paused: bool = False,
    ) -> LockClaim:
        """Makes the holder's claim, or brings it up to date. A holder waits again if a further lock has no room."""
        names = {each.name for each in locks}
        if claim := self.of_run(holder.run.uid).get(holder.path):
            if (claim.locks, claim.priority, claim.paused) == (locks, priority, paused):
                return claim
            keeps = claim.holds
            claim.since = now if claim.paused and not claim.holds else claim.since
            self.release(claim)
            if keeps and not names <= {each.name for each in claim.locks}:
                claim.state, claim.is_stored = ClaimState.RESTORED, False
            claim.locks = locks
        else:
            ticket = self._tickets.take(1, now, stored.ticket if stored else None)
            claim = LockClaim(holder, locks, ticket, (stored and stored.since) or now)
            claim.held_at = stored.held_at if stored and names <= set(stored.names) else None
            if keeps := claim.held_at is not None:
                claim.state, claim.is_stored = ClaimState.RESTORED, True
        claim.priority, claim.paused = priority, paused
        self._enter(claim, keeps)
        return claim

    def release(self, claim: LockClaim) -> None:
        """Ends a claim, whether it waits or holds."""
        run_uid = claim.holder.run.uid
        del self._claims[run_uid][claim.holder.path]
        if not self._claims[run_uid]:
            del self._claims[run_uid]
        self.new_waiters.pop(claim, None)
        if claim in self.restored.get(run_uid, ()):
            del self.restored[run_uid][claim]
            if not self.restored[run_uid]:
                del self.restored[run_uid]
        if claim.waits_at:
            claim.waits_at.remove_waiter(claim)
        for lock in (self.locks[each.name] for each in claim.locks):
            del lock.claims[claim]
            lock.replacing.pop(claim, None)
            if claim.state is ClaimState.HELD:
                lock.remove_holder(claim.holder, claim)
            self._note_freed(lock, claim.state is ClaimState.HELD)

    def release_all(self, run_uid: str, *, keep_stored: bool = False) -> None:
        """Ends the run's claims. With `keep_stored`, those stay under which it, or a sub-graph, has had Jobs."""
        for claim in reversed(list(self.of_run(run_uid).values())):
            if not (keep_stored and claim.holds and claim.is_stored):
                self.release(claim)

    def account(self, attempt: AttemptState) -> None:
        """Has an attempt hold the locks that its Job names, for as long as it is resident."""
        held = attempt.locks if attempt.resident else ()
        if held == self._attempts.get(attempt, ()):
            return
        for each in self._attempts.pop(attempt, ()):
            self.locks[each.name].remove_holder(Holder(attempt.id.run, each.holder), (attempt, each))
            self._note_freed(self.locks[each.name], True)
        for each in held:
            self._attempts[attempt] = held
            self._lock(each.name).add_holder(Holder(attempt.id.run, each.holder), (attempt, each), each.limit)

    def confirm(self, now: float) -> None:
        """Lets the restored claims hold their locks, as far as there is room, and has the others wait.

        A status may lag behind a release, so a holder whose Jobs run comes first, and then the latest.
        """
        claims = [claim for each in self.restored.values() for claim in each]
        self.restored = {}
        for claim in sorted(claims, key=lambda each: (bool(self._without_job(each)), -(each.held_at or 0))):
            if self._obstacle(claim):
                claim.since = now
                self._wait(claim)
                self.changed[claim.holder] = None
            else:
                self._hold(claim)

    def grant(self, now: float) -> None:
        """Gives the locks that have come free to the first waiters that can have all of theirs."""
        freed, self._freed = self._freed, {}
        heads = [(claim.rank, lock.name) for lock in freed if (claim := lock.next())]
        heapq.heapify(heads)
        for _ in range(_TRIES_AT_ONCE):
            if not heads:
                break
            rank, name = heapq.heappop(heads)
            lock = self.locks[name]
            if (claim := lock.next()) and claim.rank == rank:
                lock.remove_waiter(claim)
                self._try(claim, now)
            if claim := lock.next():
                heapq.heappush(heads, (claim.rank, name))
        self._freed |= {self.locks[name]: None for _, name in heads}
        for line in (line for lock in freed for line in lock.lines.values()):
            self.changed |= dict.fromkeys(claim.holder for claim in islice(line, TOLD_WHO_HOLDS))

    def grant_to(self, claim: LockClaim, now: float) -> None:
        """Does what `grant` does, for a claim whose run is having its turn and needs no telling."""
        if claim.waits_at and not self._obstacle(claim):
            self.grant(now)
            self.changed.pop(claim.holder, None)

    def _enter(self, claim: LockClaim, keeps: bool) -> None:
        run_uid = claim.holder.run.uid
        self._claims.setdefault(run_uid, {})[claim.holder.path] = claim
        for each in claim.locks:
            lock = self._lock(each.name)
            lock.claims[claim] = None
            if each.replaces:
                lock.replacing[claim] = None
            if lock.replacing and claim.holder.path == RUN_PATH:
                self.contested[lock] = None
        if not keeps:
            self._wait(claim)
        elif claim.state is ClaimState.RESTORED:
            self.restored.setdefault(run_uid, {})[claim] = None
        else:
            self._hold(claim)

    def _wait(self, claim: LockClaim) -> None:
        claim.state, claim.held_at, claim.is_stored = ClaimState.WAITING, None, False
        if claim.paused:
            return
        self.new_waiters[claim] = None
        if obstacle := self._obstacle(claim):
            self._line_up(claim, obstacle)
        elif lacking := self._without_job(claim):
            self._line_up(claim, lacking)
            self._freed[lacking] = None
        else:
            self._try(claim, claim.since)

    def _try(self, claim: LockClaim, now: float) -> None:
        if obstacle := self._obstacle(claim):
            self._line_up(claim, obstacle)
        else:
            claim.held_at = now
            self._hold(claim)
            self.waits.append(max(now - claim.since, 0))
        self.changed[claim.holder] = None

    def _hold(self, claim: LockClaim) -> None:
        claim.state, claim.deadlock = ClaimState.HELD, None
        self.new_waiters.pop(claim, None)
        if claim.is_service or not claim.may_fail:
            self.new_holders[claim.holder.run.uid] = None
        for each in claim.locks:
            self.locks[each.name].add_holder(claim.holder, claim, each.limit)

    def _line_up(self, claim: LockClaim, lock: Lock) -> None:
        claim.rank = -self._policy.priority(claim.priority), claim.ticket
        lock.add_waiter(claim)

    def _obstacle(self, claim: LockClaim) -> Lock | None:
        """Returns one of the claim's locks that has no room for it."""
        locks = ((self.locks[each.name], each.limit) for each in claim.locks)
        return next((lock for lock, limit in locks if not (claim.holder in lock.holders or lock.has_room(limit))), None)

    def _without_job(self, claim: LockClaim) -> Lock | None:
        """Returns one of the claim's locks that no Job of its holder runs under."""
        locks = (self.locks[each.name] for each in claim.locks)
        return next((lock for lock in locks if claim.holder not in lock.holders), None)

    def _lock(self, name: str) -> Lock:
        if name not in self.locks:
            self.locks[name] = Lock(name)
        return self.locks[name]

    def _note_freed(self, lock: Lock, was_held: bool) -> None:
        if lock.lines and was_held:
            self._freed[lock] = None
        elif not (lock.claims or lock.holders):
            del self.locks[lock.name]
            self._freed.pop(lock, None)
            self.contested.pop(lock, None)
