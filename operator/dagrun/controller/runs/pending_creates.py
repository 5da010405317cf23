"""Tracks the attempts of a namespace that wait for their turn to create a Job."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager

from dagrun.engine.effects import Launch


class AbandonedError(Exception):
    """No node waits for the attempt any longer."""


class PendingCreates:
    """Lets an attempt's wait be ended as soon as its Job is no longer wanted."""

    def __init__(self) -> None:
        self._waits: dict[Launch, asyncio.Timeout] = {}

    def __iter__(self) -> Iterator[Launch]:
        return iter(self._waits)

    @asynccontextmanager
    async def waiting(self, launch: Launch) -> AsyncIterator[None]:
        """Surrounds a wait that `abandon` may end. No call to the API server belongs inside."""
        try:
            async with asyncio.timeout(None) as self._waits[launch]:
                yield
        except TimeoutError:
            raise AbandonedError from None
        finally:
            self._waits.pop(launch, None)

    def abandon(self, launch: Launch) -> None:
        """Ends the attempt's wait, if it has one, with `AbandonedError`."""
        if wait := self._waits.pop(launch, None):
            wait.reschedule(0)
