"""Runs background tasks that neither outlive their owner nor fail in silence, and helps them wait and retry."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine, Iterator
from contextlib import suppress
from typing import Any, Generic, TypeVar

from dagrun.kube.api import REQUEST_TIMEOUT, ApiError

T = TypeVar("T")
# After this long, a call that got no answer can no longer take effect.
CALL_LIFETIME = REQUEST_TIMEOUT + 1


class Tasks:
    """Holds a set of tasks that are cancelled together, and passes any task's exception to `on_error`."""

    def __init__(self, on_error: Callable[[BaseException], None]) -> None:
        self._on_error = on_error
        self._running: dict[asyncio.Task[None], None] = {}

    def __len__(self) -> int:
        return len(self._running)

    def spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(work)
        self._running[task] = None
        task.add_done_callback(self._ended)
        return task

    def cancel(self) -> None:
        for task in self._running:
            task.cancel()

    async def wait(self, timeout: float | None = None) -> None:
        """Waits for the tasks that are running now."""
        if self._running:
            await asyncio.wait(list(self._running), timeout=timeout)

    def _ended(self, task: asyncio.Task[None]) -> None:
        del self._running[task]
        if not task.cancelled() and (error := task.exception()):
            self._on_error(error)


def delays(longest: float = 5.0) -> Iterator[float]:
    """Yields pauses in seconds that double up to `longest`."""
    delay = 0.1
    while True:
        yield delay
        delay = min(2 * delay, longest)


async def persist(call: Callable[[], Awaitable[T]]) -> T:
    """Repeats an API call until it goes through."""
    pauses = delays()
    while True:
        try:
            return await call()
        except ApiError:
            await asyncio.sleep(next(pauses))


async def outlast(call: Awaitable[None]) -> None:
    """Awaits an API call, and raises its error only once the call can no longer take effect.

    A late delete would otherwise destroy what was made after it.
    """
    loop = asyncio.get_running_loop()
    sent_at = loop.time()
    try:
        await call
    except ApiError as error:
        if error.outstanding:
            await asyncio.sleep(sent_at + CALL_LIFETIME - loop.time())
        raise


async def wait_for(event: asyncio.Event, seconds: float | None) -> None:
    """Waits until the event is set or the time is over."""
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()


class FreshRead(Generic[T]):
    """Gives each caller the result of a read that began after it asked.

    All who ask during a read share the next one, and go on in the order in which they asked.
    """

    def __init__(self, read: Callable[[], Awaitable[T]], tasks: Tasks) -> None:
        self.busy = False
        self._read = read
        self._tasks = tasks
        self._waiting: list[asyncio.Future[T]] = []

    def __call__(self) -> asyncio.Future[T]:
        self._waiting.append(asyncio.get_running_loop().create_future())
        if not self.busy:
            self.busy = True
            self._tasks.spawn(self._serve())
        return self._waiting[-1]

    async def _serve(self) -> None:
        while self._waiting:
            served, self._waiting = self._waiting, []
            value = await persist(self._read)
            for future in served:
                if not future.done():
                    future.set_result(value)
        self.busy = False
