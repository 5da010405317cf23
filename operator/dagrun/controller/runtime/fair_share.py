"""Shares the event loop fairly between all namespaces, and keeps any round of it short.

Work that takes CPU, such as a pass or the encoding of a status, first takes a turn. While the loop has time to spare
that costs nothing. Otherwise turns are given in order, with a few polls of the sockets between them.
"""

import asyncio
from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from weakref import WeakValueDictionary

_SLICE = 0.005
# An answer from the API server takes about this many rounds of the loop to reach its caller.
_POLLS_BETWEEN = 6


class Turns:
    """Lets callers go on until the present round of the event loop has taken its slice of time."""

    def __init__(self) -> None:
        self._began_at: float | None = None
        self._waiting: deque[asyncio.Future[None]] = deque()

    async def take(self) -> None:
        """Waits until the caller may work. Its turn lasts until it next awaits."""
        loop = asyncio.get_running_loop()
        if self._began_at is None:
            self._begin(loop)
        elif self._waiting or loop.time() - self._began_at > _SLICE:
            self._waiting.append(loop.create_future())
            await self._waiting[-1]

    def _begin(self, loop: asyncio.AbstractEventLoop) -> None:
        self._began_at = began_at = loop.time()
        loop.call_soon(lambda: self._pass_on(loop, _POLLS_BETWEEN if loop.time() - began_at > _SLICE else 0))

    def _pass_on(self, loop: asyncio.AbstractEventLoop, polls: int) -> None:
        if polls:
            loop.call_soon(self._pass_on, loop, polls - 1)
            return
        self._began_at = None
        while self._waiting and self._began_at is None:
            if not (turn := self._waiting.popleft()).done():
                turn.set_result(None)
                self._begin(loop)


class FairLimit:
    """Limits how much work of one kind is under way. Namespaces take turns, however much each has waiting."""

    def __init__(self, total: int, each: int) -> None:
        self._all = asyncio.Semaphore(total)
        self._each = each
        self._by_namespace: WeakValueDictionary[str, asyncio.Semaphore] = WeakValueDictionary()

    @asynccontextmanager
    async def slot(self, namespace: str) -> AsyncIterator[None]:
        async with self._by_namespace.setdefault(namespace, asyncio.Semaphore(self._each)), self._all:
            yield
