"""Does in threads the work that cannot be cut into slices: validating a spec, and evaluating a costly expression.

There are two threads and no more, since each takes its share of the interpreter from the event loop. Short work has one
to itself, so that it never waits behind long work.
"""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from dagrun.controller.runtime.turn_taking import FairLimit

T = TypeVar("T")

_SHORT = ThreadPoolExecutor(1, "short-work")
_LONG = ThreadPoolExecutor(1, "long-work")


class Workers:
    """Hands work to the two threads, with the namespaces taking turns."""

    def __init__(self) -> None:
        self._short = FairLimit(total=8, each=4)
        self._long = FairLimit(total=2, each=1)

    async def run(self, namespace: str, work: Callable[[], T], *, short: bool = False) -> T:
        """Returns what the work returns. It must read only values that do not change."""
        async with (self._short if short else self._long).slot(namespace):
            return await asyncio.get_running_loop().run_in_executor(_SHORT if short else _LONG, work)
