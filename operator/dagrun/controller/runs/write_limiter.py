"""Spaces out the status writes of a namespace that only report progress.

Such a write costs the API server about as much as half a node. Without a limit, a thousand live runs would take more
of it than their Jobs get. So these writes wait in one queue, which moves the more slowly the longer the server takes.
"""

import asyncio

_GAP_PER_WRITE_SECOND = 6
_LONGEST_GAP = 1.0
# A quiet namespace may be this far ahead of the limit, so that a few runs never wait for each other.
_CREDIT = 2.0
_SMOOTHING = 0.2


class WriteLimiter:
    """Gives progress writes their turns in order, with a gap that grows with the API server's latency."""

    def __init__(self) -> None:
        self._line: dict[asyncio.Event, None] = {}
        self._gap = 0.0
        self._spent_until = float("-inf")
        self._timer: asyncio.TimerHandle | None = None

    def note_write(self, seconds: float) -> None:
        """Adjusts the gap between turns to how long a write took."""
        self._gap += _SMOOTHING * (min(seconds * _GAP_PER_WRITE_SECOND, _LONGEST_GAP) - self._gap)

    async def wait(self, turn: asyncio.Event) -> None:
        """Waits for a turn, which sets the event. Whoever sets it sooner leaves the queue, and uses up no turn."""
        self._line[turn] = None
        self._schedule()
        try:
            await turn.wait()
        finally:
            self._line.pop(turn, None)

    def _schedule(self) -> None:
        if self._line and self._timer is None:
            loop = asyncio.get_running_loop()
            self._timer = loop.call_later(max(self._spent_until - _CREDIT - loop.time(), 0), self._give_turn)

    def _give_turn(self) -> None:
        self._timer = None
        if turn := next(iter(self._line), None):
            del self._line[turn]
            turn.set()
            self._spent_until = max(self._spent_until, asyncio.get_running_loop().time()) + self._gap
        self._schedule()
