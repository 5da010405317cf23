"""Keeps the times at which to look at an attempt, a node or a run again.

A timer only wakes its subject, which then checks its own deadlines.
"""

import heapq
from collections.abc import Iterator
from enum import IntEnum


class Subject(IntEnum):
    """Says what kind of thing a timer wakes."""

    ATTEMPT = 0
    NODE = 1
    RUN = 2


# The subject, then a run's UID or a Job's name, then a node's name.
Key = tuple[Subject, str, str]


class Timers:
    """Holds at most one due time for each subject."""

    def __init__(self) -> None:
        self._due: dict[Key, float] = {}
        self._heap: list[tuple[float, Key]] = []

    def set(self, key: Key, at: float | None) -> None:
        """Replaces the subject's timer, or clears it if `at` is None."""
        if at is None:
            self._due.pop(key, None)
        elif self._due.get(key) != at:
            self._due[key] = at
            heapq.heappush(self._heap, (at, key))
        if len(self._heap) > 2 * len(self._due) + 64:
            self._heap = sorted((time, each) for each, time in self._due.items())

    def next(self) -> float | None:
        """Returns the earliest due time."""
        while self._heap and self._due.get(self._heap[0][1]) != self._heap[0][0]:
            heapq.heappop(self._heap)
        return self._heap[0][0] if self._heap else None

    def expire(self, now: float) -> Iterator[Key]:
        """Removes and yields the timers that are due."""
        while (at := self.next()) is not None and at <= now:
            key = heapq.heappop(self._heap)[1]
            del self._due[key]
            yield key
