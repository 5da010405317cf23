"""Decides whether a failed attempt gets another, and when. Disruptions and failures spend separate budgets."""

from dataclasses import replace

from dagrun.api.messages import clip, first_line
from dagrun.api.phases import EventType, NodePhase, NodeReason
from dagrun.api.status import PreviousAttempt
from dagrun.definition.model import Retries
from dagrun.engine.facts import Ending
from dagrun.engine.nodes.expressions import Expressions
from dagrun.engine.nodes.node_state import NodeState
from dagrun.engine.nodes.runner import MESSAGE_BYTES, Endings
from dagrun.engine.nodes.table import NodeTable

# The other reasons would only repeat.
_MAY_PASS = (
    NodeReason.ERROR,
    NodeReason.OOM_KILLED,
    NodeReason.TIMEOUT,
    NodeReason.START_TIMEOUT,
    NodeReason.TRANSFER_FAILED,
    NodeReason.RESOURCE_FAILED,
)
_MAY_PASS_IN_A_SUB_GRAPH = (*_MAY_PASS, NodeReason.DISRUPTED, NodeReason.REJECTED, NodeReason.SERVICE_FAILED)


def backoff(policy: Retries, spent: int) -> float:
    """Returns the seconds to wait before the next attempt, after `spent` earlier retries."""
    try:
        return min(policy.delay * policy.factor**spent, policy.max_delay)
    except OverflowError:
        return policy.max_delay if policy.delay else 0.0


def _is_disruption(node: NodeState, ending: Ending) -> bool:
    return ending.reason is NodeReason.DISRUPTED and not node.is_sub_graph


def _has_budget(node: NodeState, ending: Ending) -> bool:
    policy, row = node.settings.retries, node.row
    if _is_disruption(node, ending):
        return (row.disruptions or 0) < policy.disruptions
    if policy.exit_codes is not None and ending.exit_code not in policy.exit_codes:
        return False
    may_pass = _MAY_PASS_IN_A_SUB_GRAPH if node.is_sub_graph else _MAY_PASS
    return ending.reason in may_pass and (row.failures or 0) < policy.limit


class RetryPolicy:
    """Applies `retries` and `retryPolicy` to the failed attempts of Jobs and of sub-graphs."""

    def __init__(self, table: NodeTable, endings: Endings, expressions: Expressions) -> None:
        self._table = table
        self._endings = endings
        self._expressions = expressions

    def judge(self, node: NodeState, ending: Ending) -> tuple[bool, Ending] | None:
        """Returns whether the node is tried again, and its ending as it is to be shown. None means to ask again."""
        failed = PreviousAttempt(reason=ending.reason, exit_code=ending.exit_code, message=first_line(ending.message))
        if (decision := self._expressions.after_failure(node, failed)) is None:
            return None
        if decision.computed is not None:
            self._table.update(node, computed=decision.computed)
        if not (allowed := _has_budget(node, ending)) or _is_disruption(node, ending):
            return allowed, ending
        if decision.failure:
            return False, replace(ending, message=f"{ending.message}; not retried, because {decision.failure[1]}")
        return decision.runs, ending

    def back_off(self, node: NodeState, ending: Ending) -> None:
        """Has a node whose attempt has ended wait for its next one."""
        row, policy = node.row, node.settings.retries
        budget = "disruptions" if _is_disruption(node, ending) else "failures"
        spent = getattr(row, budget) or 0
        self._table.update(
            node,
            phase=NodePhase.BACKOFF,
            reason=ending.reason,
            message=clip(ending.message or str(ending.reason), MESSAGE_BYTES),
            exit_code=ending.exit_code,
            retry_at=(row.finished_at or 0) + backoff(policy, spent),
            **{budget: spent + 1},
        )
        self._table.update(node, previous=node.as_previous(), oom_kills=oom_kills_after(node) or row.oom_kills)
        self._endings.record(EventType.NODE_RETRIED, node)


def oom_kills_after(node: NodeState) -> int | None:
    """Returns how often `onOOM` raises the memory of the next attempt, if the present one ran out of it."""
    raises = node.row.reason is NodeReason.OOM_KILLED and node.settings.retries.raises_memory
    return (node.row.oom_kills or 0) + 1 if raises else None
