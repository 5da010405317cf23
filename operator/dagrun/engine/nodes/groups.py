"""Holds back the members of a `parallelWith` group until all of them are ready, or will not run."""

from collections.abc import Container

from dagrun.api.phases import NodePhase
from dagrun.engine.nodes.node_state import NodeState
from dagrun.engine.work_budget import GLANCE, Sliced


class Groups:
    """Gathers the ready members of a run's groups. A group is known by its first member."""

    def __init__(self) -> None:
        self.waiting: set[NodeState] = set()
        """The members that are ready, and wait for others."""
        self.begun: set[NodeState | None] = set()
        """The groups of which a former leader has created a Job, and whose other members therefore go first."""
        self._changed: dict[NodeState, None] = {}

    def note_change(self, node: NodeState) -> None:
        if leader := node.group_leader:
            self._changed[leader] = None

    def forget(self, node: NodeState) -> None:
        self._changed.pop(node, None)

    def assemble(self, ready: Container[NodeState]) -> Sliced[tuple[list[list[NodeState]], list[NodeState]]]:
        """Returns the groups that have become complete, and the members that other groups still wait for."""
        complete, awaited = [], []
        changed, self._changed = self._changed, {}
        for first in changed:
            members = [first.graph.nodes[name] for name in first.definition.group]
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
            yield GLANCE * len(members)
        return complete, awaited
