"""Shares one backoff among many callers, so that a thousand calls that would fail alike are not each repeated."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from dagrun.controller.runtime.tasks import delays

_LONGEST_DELAY = 10.0
# A quota that has room for one more object must not bring back the whole crowd.
_SUCCESSES_TO_RECOVER = 8


class SharedBackoff:
    """Lets every call through until one fails. From then on they go one at a time, in order, until several succeed."""

    def __init__(self) -> None:
        self.cause: str | None = None
        """Why the latest call failed; None once one has succeeded."""
        self._lock = asyncio.Lock()
        self._delays = delays(_LONGEST_DELAY)
        self._next_at = float("-inf")
        self._successes_needed = 0

    @asynccontextmanager
    async def turn(self) -> AsyncIterator[None]:
        """Waits until a call may be made."""
        if not self._successes_needed:
            yield
            return
        await self._lock.acquire()
        held = True
        try:
            if (left := self._next_at - asyncio.get_running_loop().time()) > 0:
                await asyncio.sleep(left)
            if not self._successes_needed:
                held = False
                self._lock.release()
            yield
        finally:
            if held:
                self._lock.release()

    def failed(self, cause: str) -> None:
        now = asyncio.get_running_loop().time()
        self.cause, self._successes_needed = cause, _SUCCESSES_TO_RECOVER
        if now >= self._next_at:  # Calls that were under way together count as one failure.
            self._next_at = now + next(self._delays)

    def succeeded(self) -> None:
        if self._successes_needed:
            self._successes_needed -= 1
            self.cause, self._delays, self._next_at = None, delays(_LONGEST_DELAY), float("-inf")
