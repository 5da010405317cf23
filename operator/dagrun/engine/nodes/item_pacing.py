"""Holds back the items of a fan-out that are sub-graphs, approvals or waits. `Admission` holds back those with a Job.

An item that has not started is part of a range, and costs no memory. So while many of a run's nodes wait for slots
already, no further sub-graph is expanded that would only add to them.
"""

from dagrun.api.phases import WaitReason
from dagrun.engine.nodes.admission import Admission
from dagrun.engine.nodes.node_state import NodeState
from dagrun.engine.nodes.settling import Settling
from dagrun.engine.nodes.worklist import Worklist

BACKLOG = 100
# This many items of each fan-out start whatever waits, which may be waiting for something that they do not need.
ITEMS_DESPITE_BACKLOG = 20


class ItemPacing:
    """Says whether an item has to wait, and has it stepped when it may start."""

    def __init__(self, admission: Admission, settling: Settling) -> None:
        self.behind_backlog = Worklist()
        self._admission = admission
        self._settling = settling

    @property
    def may_release(self) -> bool:
        return bool(self.behind_backlog) and not self._has_backlog

    def hold(self, item: NodeState) -> WaitReason | None:
        """Returns why the node has to wait, if it is an item that has to."""
        if item.parent is None or item.definition.kind is None:
            return None
        limit, active = item.parent.settings.max_parallel, item.parent.active_items
        if limit is not None and active >= limit:
            self._settling.hold(item)
            return WaitReason.FAN_OUT_MAX_PARALLEL
        if item.is_sub_graph and active >= ITEMS_DESPITE_BACKLOG and self._has_backlog:
            self._settling.hold(item)
            self.behind_backlog.add(item)
            return WaitReason.BACKLOG
        return None

    @property
    def _has_backlog(self) -> bool:
        return len(self._admission.offered) + len(self._admission.entries) >= BACKLOG
