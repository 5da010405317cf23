"""Has a ready node with `cache` look for an earlier outcome, before it asks for locks and a slot."""

from dagrun.api.messages import clip
from dagrun.api.phases import NodePhase, NodeReason, WaitReason
from dagrun.engine.effects import LookUp
from dagrun.engine.facts import CacheAnswer
from dagrun.engine.nodes.admission import CLEARED_OUTCOME
from dagrun.engine.nodes.node_state import NodeState, in_order
from dagrun.engine.nodes.runner import RunNodes
from dagrun.engine.nodes.worklist import Worklist

# The items of a fan-out beyond these stay a range, which costs no memory.
_LOOK_UPS_AT_ONCE = 32


class CacheGate:
    """Holds a run's nodes back while they look in the cache, or wait for an equal node."""

    def __init__(self, nodes: RunNodes) -> None:
        self.backlog = Worklist()
        """The nodes that wait for their turn to look."""
        self._nodes = nodes
        self._keys = nodes.namespace_state.cache_keys
        self._asked: dict[NodeState, LookUp] = {}
        self._answers: dict[NodeState, CacheAnswer] = {}
        self._asked_after: dict[NodeState, int] = {}
        """How many saves had ended when each node last looked. It is kept while the node's miss holds."""
        self._behind_equal: set[NodeState] = set()

    @property
    def may_release(self) -> bool:
        return bool(self.backlog) and len(self._asked) < _LOOK_UPS_AT_ONCE and not self._nodes.history.mode.suspended

    @property
    def holding(self) -> bool:
        return bool(self.backlog or self._asked or self._answers or self._behind_equal)

    @property
    def first_waiting(self) -> NodeState | None:
        return min([*self._asked, *self._behind_equal], key=in_order, default=None)

    def awaits(self, look_up: LookUp) -> bool:
        node = self._nodes.table.find(look_up.attempt.node)
        return node is not None and self._asked.get(node) is look_up

    def answer(self, look_up: LookUp, answer: CacheAnswer) -> None:
        if self.awaits(look_up):
            node = self._nodes.table[look_up.attempt.node]
            del self._asked[node]
            self._answers[node] = answer
            self._nodes.settling.touch(node)

    def hold(self, node: NodeState) -> WaitReason | None:
        """Returns why a ready node has to wait before anything of it is evaluated."""
        self.backlog.discard(node)
        if node in self._asked:
            return WaitReason.CACHE
        if node in self._behind_equal:
            if self._waits_for_equal(node):
                return WaitReason.EQUAL_NODE
            self._behind_equal.discard(node)
        is_suspended = self._nodes.history.mode.suspended
        if node in self._asked_after or not (is_suspended or len(self._asked) >= _LOOK_UPS_AT_ONCE):
            return None
        self.backlog.add(node)
        return WaitReason.READY if is_suspended else WaitReason.CACHE

    def lets_run(self, node: NodeState) -> bool:
        """Returns whether a node that is to run needs a Job. If not, it has ended or it waits."""
        nodes, answer = self._nodes, self._answers.pop(node, None)
        if node.row.inbox is not None:  # Someone has sent it a message, and expects it to run.
            nodes.table.update(node, cache=None)
            return True
        if answer:
            nodes.table.update(node, cache=answer.status)
            if answer.failure or answer.outcome is not None:
                self._end(node, answer)
                return False
        if node in self._asked_after and self.may_launch(node):
            return True
        if node not in self._behind_equal:
            self._ask(node)
        reason = WaitReason.CACHE if node in self._asked else WaitReason.EQUAL_NODE
        nodes.table.update(node, wait_reason=reason)
        return False

    def may_launch(self, node: NodeState) -> bool:
        """Returns whether the node's miss still holds: no equal node runs, and none has succeeded since."""
        key = node.row.cache and node.row.cache.key
        if not key or self._nodes.definition.no_cache:
            return True
        if not (self._waits_for_equal(node) or self._keys.saved_since(key, self._asked_after.get(node, 0))):
            return True
        self._asked_after.pop(node, None)
        return False

    def equal_node(self, node: NodeState) -> str | None:
        """Names the node whose outcome this one waits for."""
        holder = self._keys.holder(node.row.cache.key or "") if node.row.cache else None
        of_run = "" if holder is None or holder.run == self._nodes.history.run else f" of run {holder.run.name}"
        return f"{clip(holder.node, 100)}{of_run}" if holder else None

    def forget(self, node: NodeState) -> None:
        """Drops all that is known of a node that has begun, has ended or starts over."""
        self.backlog.discard(node)
        self._behind_equal.discard(node)
        for known in (self._asked, self._answers, self._asked_after):
            known.pop(node, None)

    def _waits_for_equal(self, node: NodeState) -> bool:
        key = node.row.cache and node.row.cache.key
        if not (key and self._keys.is_busy(key)):
            return False
        self._keys.wait(key, (self._nodes.history.run.uid, node.name))
        self._behind_equal.add(node)
        return True

    def _ask(self, node: NodeState) -> None:
        nodes = self._nodes
        attempt = nodes.attempt_id(node, (node.row.attempt or 0) + 1)
        self._asked[node] = LookUp(attempt, nodes.expressions.evaluation(node), nodes.definition.no_cache)
        self._asked_after[node] = self._keys.saves
        nodes.namespace_state.effects.append(self._asked[node])

    def _end(self, node: NodeState, answer: CacheAnswer) -> None:
        nodes, fields = self._nodes, answer.outcome or {}
        if failure := answer.failure or nodes.value_refusal(fields):
            nodes.endings.fail(node, *failure)
            return
        times = {"started_at": nodes.now, "finished_at": nodes.now}
        nodes.table.update(
            node, phase=NodePhase.SUCCEEDED, reason=NodeReason.CACHED, **CLEARED_OUTCOME | fields | times
        )
        nodes.history.waves.admit(node)
        nodes.history.has_unstored_hits = True
