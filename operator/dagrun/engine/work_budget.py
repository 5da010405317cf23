"""Bounds the work of one pass, so that no run holds up the event loop, however large it is.

Work is counted and never timed, so the same facts always give the same passes. A unit is about one step of one node.
"""

from collections.abc import Generator
from typing import TypeVar

T = TypeVar("T")

PASS_BUDGET = 400.0
SMALLEST_SHARE = 20.0
# What it costs to look at one node or edge without changing it.
GLANCE = 0.02
_OVERDRAFT = 2

Sliced = Generator[float, None, T]
"""Work that may take several passes. It yields the cost of each piece, and can be paused wherever it does."""


class Budget:
    """Counts the work that one run, or one stage of a pass, has done against its share."""

    def __init__(self, units: float = PASS_BUDGET) -> None:
        self.spent = 0.0
        self._units = units

    def spend(self, units: float) -> None:
        self.spent += units

    @property
    def exhausted(self) -> bool:
        """Returns whether nothing more should be begun."""
        return self.spent >= self._units

    def finish(self, work: Sliced[None]) -> bool:
        """Goes on with the work, and returns whether it is done.

        It may overdraw the budget, since work that is paused halfway keeps its run from being stored.
        """
        for cost in work:
            self.spent += cost
            if self.spent >= self._units * (1 + _OVERDRAFT):
                return False
        return True
