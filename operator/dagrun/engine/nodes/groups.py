"""Holds back the members of a `parallelWith` group until all of them are ready, or will not run."""

from collections.abc import Container

from dagrun.api.phases import NodePhase
from dagrun.engine.nodes.table import NodeState, NodeTable
from dagrun.engine.work_budget import GLANCE, Sliced


class Groups:
    """Gathers the ready members of a run's groups. A group is known by the name of its first member."""

    def __init__(self, table: NodeTable) -> None:
        self.waiting: set[NodeState] = set()
        """The members that are ready, and wait for others."""
        self.begun: set[str] = set()
        """The groups of which a former leader has created a Job, and whose other members therefore go first."""
        self._table = table
        self._changed: dict[str, tuple[str, ...]] = {}

    def note_change(self, node: NodeState) -> None:
        if group := node.definition.group:
            self._changed[group[0]] = group

    def assemble(self, ready: Container[NodeState]) -> Sliced[tuple[list[list[NodeState]], list[NodeState]]]:
        """Returns the groups that have become complete, and the members that other groups still wait for."""
        complete, awaited = [], []
        changed, self._changed = self._changed, {}
        for first, group in changed.items():
            members = [self._table.declared[name] for name in group]
            waiting = [member for member in members if member in self.waiting]
            undecided = [
                member
                for member in members
                if member.phase in (NodePhase.PENDING, NodePhase.BACKOFF) and member not in ready
            ]
            if waiting and undecided and first not in self.begun:
                awaited += undecided
            elif waiting:
                self.waiting.difference_update(waiting)
                complete.append(waiting)
            yield GLANCE * len(group)
        return complete, awaited
