"""Makes one pass over a namespace: fires timers, reviews attempts, gives runs their turns, and admits from the queue.

Each stage has a budget. What does not fit in it is left for the next pass, and the runs that are awake share it evenly.
"""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from itertools import islice

from dagrun.engine.effects import Load, LocksGranted
from dagrun.engine.facts import RunId, StopCause
from dagrun.engine.fault_isolation import isolated
from dagrun.engine.locks.deadlocks import mark_deadlocks
from dagrun.engine.locks.replacement import mark_superseded
from dagrun.engine.namespace_state import NamespaceState
from dagrun.engine.queueing.queue_order import Entry
from dagrun.engine.queueing.resources import Amounts
from dagrun.engine.run.lifecycle import RunLifecycle
from dagrun.engine.run.service_deadlock import break_deadlock
from dagrun.engine.timers import Subject
from dagrun.engine.work_budget import SMALLEST_SHARE, Budget

_REVIEW = 0.5
_TURN = 3.0


class SchedulingPass:
    """Holds one pass while it is made."""

    def __init__(
        self,
        namespace_state: NamespaceState,
        runs: Mapping[str, RunLifecycle],
        unloaded: Mapping[str, RunId],
        unload: Callable[[str], None],
        units: float,
    ) -> None:
        self._namespace_state = namespace_state
        self._runs = runs
        self._unloaded = unloaded
        self._unload = unload
        self._units = units
        self._touched: dict[str, None] = {}

    def run(self) -> bool:
        """Makes the pass, and returns whether the queue has been looked at to its end."""
        self._fire_timers()
        if not self._review_attempts():
            return False  # The usage is not known yet.
        self._settle_locks()
        self._tell_cache_waiters()
        self._advance_runs()
        self._settle_locks()
        admitted_all = not self._namespace_state.changed and self._admit()
        if admitted_all:
            self._namespace_state.workers.make_room(lambda uid: uid in self._runs and self._runs[uid].is_restored)
            break_deadlock(self._namespace_state, self._runs)
        for uid in self._touched:
            if (run := self._runs.get(uid)) and run.whole:
                with self._isolated(run):
                    run.close_pass(admitted_all)
        return admitted_all

    def _fire_timers(self) -> None:
        namespace_state = self._namespace_state
        for subject, name, node in namespace_state.timers.expire(namespace_state.now):
            if subject is Subject.NODE:
                self._notice(name, node)
            elif subject is Subject.RUN and name in self._unloaded:
                namespace_state.effects.append(Load(self._unloaded[name]))
            elif subject is Subject.RUN:
                namespace_state.wake(name)
            elif attempt := namespace_state.usage.find(name):
                namespace_state.changed[attempt] = None

    def _review_attempts(self) -> bool:
        """Counts the changed attempts against the quota and tells their runs. Returns whether none is left."""
        changed = self._namespace_state.changed
        for attempt in list(islice(changed, max(int(self._units / _REVIEW), 1))):
            del changed[attempt]
            if attempt.id.run.uid in self._unloaded and attempt.resident and not attempt.exited:
                attempt.stop_cause = attempt.stop_cause or StopCause.LEFTOVER
            node = attempt.occupant.id.node
            self._namespace_state.review(attempt)
            self._notice(attempt.id.run.uid, node)
        return not changed

    def _advance_runs(self) -> None:
        """Gives each run that is awake its share. One that has more to do goes to the back."""
        awake, budget = self._namespace_state.awake, Budget(self._units)
        share = max(self._units / max(len(awake), 1), min(SMALLEST_SHARE, self._units))
        for uid in list(islice(awake, int(self._units / _TURN) + 1)):
            has_news = awake.pop(uid)
            if run := self._runs.get(uid):
                self._touched[uid], own = None, Budget(share)
                with self._isolated(run):
                    run.work(own, has_news=has_news)
                budget.spend(_TURN + min(own.spent, share))
            if budget.exhausted:
                return

    def _settle_locks(self) -> None:
        """Grants the locks that have come free, and tells the runs whose claims have changed."""
        namespace_state, locks = self._namespace_state, self._namespace_state.locks
        if locks.has_work and not (namespace_state.unsettled_claims or namespace_state.unread_lock_claims):
            locks.confirm(namespace_state.now)
            mark_superseded(locks)
            locks.grant(namespace_state.now)
            mark_deadlocks(locks)
        changed, locks.changed = locks.changed, {}
        for run_id, path in changed:
            if run := self._runs.get(run_id.uid):
                run.notice_lock(path)
        if locks.waits:
            namespace_state.effects.append(LocksGranted(locks.waits))
            locks.waits = []

    def _tell_cache_waiters(self) -> None:
        keys = self._namespace_state.cache_keys
        freed, keys.freed = keys.freed, {}
        for run_uid, path in freed:
            self._notice(run_uid, path)

    def _admit(self) -> bool:
        """Admits what fits from the queue, and returns whether nothing more does."""
        namespace_state, budget = self._namespace_state, Budget(2 * self._units)
        used = namespace_state.usage.used
        for entry in namespace_state.queue.admit(namespace_state.caps, used, budget, self._may_start):
            run = self._runs[entry.run.uid]
            self._touched[run.id.uid] = None
            with self._isolated(run):
                run.admit(entry, budget)
            if run.id.uid not in self._runs:
                return False  # Its other entries have left the queue.
        return not budget.exhausted

    def _may_start(self, entry: Entry, needs: Amounts) -> bool:
        namespace_state, uid = self._namespace_state, entry.run.uid
        is_in_doubt = (needs and namespace_state.unsettled_claims) or uid in namespace_state.locks.restored
        return self._runs[uid].up_to_date and not is_in_doubt

    def _notice(self, run_uid: str, node: str) -> None:
        if run := self._runs.get(run_uid):
            run.notice(node)

    def _isolated(self, run: RunLifecycle) -> AbstractContextManager[None]:
        return isolated(run.id, self._unload, self._namespace_state.effects)
