"""Knows which cache keys of a namespace are being worked on, so that equal nodes run once.

Only an attempt that has its slot holds a key. It waits for nothing but its pod, so waiting for it cannot deadlock.
"""

from itertools import islice

from dagrun.engine.attempt_state import AttemptState
from dagrun.engine.facts import AttemptId

_REMEMBERED_SAVES = 20_000

Waiter = tuple[str, str]
"""A run's UID and a node's path."""


class CacheKeys:
    """Tracks the attempts and the saves under each key, and the nodes that wait for them."""

    def __init__(self) -> None:
        self.freed: dict[Waiter, None] = {}
        """The nodes whose key has come free, and whose runs are yet to be told."""
        self.trouble: str | None = None
        """Why the cache cannot be read just now."""
        self.saves = 0
        """How many saves have ended."""
        self._held: dict[AttemptState, str] = {}
        self._holders: dict[str, dict[AttemptState, None]] = {}
        self._saving: dict[str, int] = {}
        self._saved: dict[str, int] = {}
        self._waiters: dict[str, dict[Waiter, None]] = {}

    def is_busy(self, key: str) -> bool:
        return key in self._holders or key in self._saving

    def holder(self, key: str) -> AttemptId | None:
        return next((each.id for each in self._holders.get(key, ())), None)

    def saved_since(self, key: str, saves: int) -> bool:
        """Returns whether the key was saved after this many saves had ended."""
        return self._saved.get(key, 0) > saves

    def wait(self, key: str, waiter: Waiter) -> None:
        self._waiters.setdefault(key, {})[waiter] = None

    def account(self, attempt: AttemptState) -> None:
        """Has a changed attempt hold its key until it has stopped, and its node has taken its outcome."""
        if not (attempt.cache_key or self._held):
            return
        key = attempt.cache_key if attempt.resident or attempt.followed else None
        if (held := self._held.get(attempt)) == key:
            return
        if held:
            del self._held[attempt], self._holders[held][attempt]
            if not self._holders[held]:
                del self._holders[held]
            self._release(held)
        if key:
            self._held[attempt] = key
            self._holders.setdefault(key, {})[attempt] = None

    def begin_save(self, key: str) -> None:
        self._saving[key] = self._saving.get(key, 0) + 1

    def end_save(self, key: str) -> None:
        if others := self._saving.pop(key) - 1:
            self._saving[key] = others
        self._saved.pop(key, None)
        self._saved[key] = self.saves = self.saves + 1
        if len(self._saved) > 2 * _REMEMBERED_SAVES:
            self._saved = dict(islice(self._saved.items(), _REMEMBERED_SAVES, None))
        self._release(key)

    def _release(self, key: str) -> None:
        if not self.is_busy(key):
            self.freed |= self._waiters.pop(key, {})
