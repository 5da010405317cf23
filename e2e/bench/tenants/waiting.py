"""Bounds every wait, so that a slow operator gives a missed target and not a benchmark that hangs."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TypeVar

T = TypeVar("T")

PATIENCE = 60


class GaveUpError(Exception):
    """The scenario cannot be measured to its end."""


async def until(what: str, check: Callable[[], Awaitable[T]], pause: float = 0.25) -> T:
    """Returns the first true value of `check`, or raises GaveUpError."""
    try:
        async with asyncio.timeout(PATIENCE):
            while not (found := await check()):
                await asyncio.sleep(pause)
    except TimeoutError:
        raise GaveUpError(f"waited {PATIENCE} s for {what}") from None
    return found
