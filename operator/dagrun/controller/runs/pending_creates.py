"""Tracks the attempts of a namespace that wait for their turn to create a Job."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager

from dagrun.engine.attempt_state import AttemptState


class AbandonedError(Exception):
    """No node waits for the attempt any longer."""


class PendingCreates:
    """Lets an attempt's wait be ended as soon as its Job is no longer wanted."""

    def __init__(self) -> None:
        self._waits: dict[AttemptState, asyncio.Timeout] = {}

    def __iter__(self) -> Iterator[AttemptState]:
        return iter(self._waits)

    @asynccontextmanager
    async def waiting(self, attempt: AttemptState) -> AsyncIterator[None]:
        """Surrounds a wait that `abandon` may end. No call to the API server belongs inside."""
        if not (attempt.launching and attempt.followed):
            raise AbandonedError
        try:
            async with asyncio.timeout(None) as self._waits[attempt]:
                yield
        except TimeoutError:
            raise AbandonedError from None
        finally:
            self._waits.pop(attempt, None)

    def abandon(self, attempt: AttemptState) -> None:
        """Ends the attempt's wait, if it has one, with `AbandonedError`."""
        if wait := self._waits.pop(attempt, None):
            wait.reschedule(0)
