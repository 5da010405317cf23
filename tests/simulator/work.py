"""Counts the work of each pass from outside the engine, and fails a pass that does more than its budget allows."""

from unittest.mock import patch

from dagrun.engine.nodes.frontier import Frontier
from dagrun.engine.nodes.table import NodeTable
from tests.simulator.violation import require

# A pass has three stages, and the runs may each overdraw their share.
_OVERDRAFT = 8
# Some work cannot be cut: a small group starts at once, and a step follows its node through several changes.
_INDIVISIBLE = 12


class Work:
    def __init__(self):
        self.most = 0.0
        self.done = 0.0

    def patches(self):
        yield self._counting(Frontier, "_step", 1)
        yield self._counting(NodeTable, "replace", 0.1)
        yield self._counting(NodeTable, "_add", 0.3)

    def begin_pass(self):
        self.done = 0.0

    def check_pass(self, budget):
        self.most = max(self.most, self.done)
        allowed = _OVERDRAFT * budget + _INDIVISIBLE
        require(self.done <= allowed, "Budget", f"a pass did {self.done:.0f} units of work on a budget of {budget:g}")

    def _counting(self, owner, name, units):
        original = getattr(owner, name)

        def counted(*args):
            self.done += units
            return original(*args)

        return patch.object(owner, name, counted)
