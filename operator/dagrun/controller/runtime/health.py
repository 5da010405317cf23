"""Decides what the liveness and readiness probes answer.

They fail for what is wrong with this process, and never because the API server is away.
"""

import logging
import time
from collections import Counter, deque
from collections.abc import Callable

from dagrun.controller.runtime import metrics

# A refused watch is tried every second, and an API server that starts refuses everyone for a moment.
_REFUSALS_TOLERATED = 8
_FAULTS_TOLERATED = 2
_FAULT_MEMORY = 300.0

log = logging.getLogger(__name__)


class Health:
    """Collects refused watches, faults and unfinished set-up, from which the probes are answered."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self.awaited: set[str] = set()
        """What is not set up yet, or not again."""
        self._clock = clock
        self._refusals: Counter[str] = Counter()
        self._faults: deque[float] = deque(maxlen=_FAULTS_TOLERATED + 1)
        self._failing: dict[str, int] = {}

    def note_answer(self, path: str, status: int) -> None:
        """Records the HTTP status of a watch's request, which is 0 if there was no answer."""
        self._refusals[path] = self._refusals[path] + 1 if status in (401, 403) else 0
        if 0 < status < 400:
            if self._failing.pop(path, None) is not None and not self._failing:
                log.info("watching again")
            return
        metrics.API_ERRORS.labels("WATCH", status).inc()
        if status not in self._failing.values():
            log.warning("cannot watch %s (%s); trying again every second", path, status or "no answer")
        self._failing[path] = status

    def note_fault(self) -> None:
        """Records that a loop or a watch has died, and is being started again."""
        metrics.FAULTS.inc()
        self._faults.append(self._clock())

    def why_not_live(self) -> list[str]:
        refused = sorted(path for path, count in self._refusals.items() if count > _REFUSALS_TOLERATED)
        causes = [f"the API server refuses to let the operator watch {path}" for path in refused]
        if len(self._faults) > _FAULTS_TOLERATED and self._clock() - self._faults[0] < _FAULT_MEMORY:
            causes.append("a loop or a watch keeps dying; the log has the cause")
        return causes

    def why_not_ready(self) -> list[str]:
        return self.why_not_live() + [f"waiting for {what}" for what in sorted(self.awaited)]
