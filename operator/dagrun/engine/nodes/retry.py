"""Decides whether a failed attempt gets another, and when. Disruptions and failures spend separate budgets."""

from dagrun.api.phases import NodeReason
from dagrun.api.status import NodeStatus
from dagrun.definition.model import Retries
from dagrun.engine.facts import Ending

# The other reasons would only repeat.
_MAY_PASS = (NodeReason.ERROR, NodeReason.OOM_KILLED, NodeReason.TIMEOUT, NodeReason.START_TIMEOUT)


def may_retry(policy: Retries, row: NodeStatus, ending: Ending) -> bool:
    if ending.reason is NodeReason.DISRUPTED:
        return (row.disruptions or 0) < policy.disruptions
    if policy.exit_codes is not None and ending.exit_code not in policy.exit_codes:
        return False
    return ending.reason in _MAY_PASS and (row.failures or 0) < policy.limit


def budget_of(ending: Ending) -> str:
    """Returns the name of the row's field that counts this kind of ending."""
    return "disruptions" if ending.reason is NodeReason.DISRUPTED else "failures"


def backoff(policy: Retries, spent: int) -> float:
    """Returns the seconds to wait before the next attempt, after `spent` earlier retries."""
    try:
        return min(policy.delay * policy.factor**spent, policy.max_delay)
    except OverflowError:
        return policy.max_delay if policy.delay else 0.0
