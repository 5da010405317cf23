"""Decides whether a node runs once all its dependencies have ended, and which nodes a halted run spares."""

from collections.abc import Sequence

from dagrun.api.node import Trigger
from dagrun.api.phases import Halt, NodePhase, NodeReason
from dagrun.engine.nodes.table import NodeState

AFTER_FAILURE = (Trigger.ANY_FAILED, Trigger.ALWAYS)


def went_wrong(node: NodeState) -> bool:
    """Returns whether the node counts as failed for the triggers of its dependents."""
    return node.fails_run or node.phase is NodePhase.CANCELLED or node.row.reason is NodeReason.UPSTREAM_FAILED


def skip_reason(trigger: Trigger, dependencies: Sequence[NodeState]) -> NodeReason | None:
    """Returns why a node with this trigger is skipped, or None if it runs."""
    failed = any(map(went_wrong, dependencies))
    match trigger:
        case Trigger.ALWAYS:
            return None
        case Trigger.ANY_FAILED:
            return None if failed else NodeReason.NOT_TRIGGERED
        case _ if failed:
            return NodeReason.UPSTREAM_FAILED
        case Trigger.ALL_SUCCEEDED if any(each.phase is NodePhase.SKIPPED for each in dependencies):
            return NodeReason.UPSTREAM_SKIPPED
        case _:
            return None


def skip_message(reason: NodeReason, dependencies: Sequence[NodeState]) -> str:
    if reason is NodeReason.NOT_TRIGGERED:
        return "no dependency failed"
    if reason is NodeReason.UPSTREAM_FAILED:
        cause = next(filter(went_wrong, dependencies))
    else:
        cause = next(each for each in dependencies if each.phase is NodePhase.SKIPPED)
    return f"{cause.name} {'failed' if cause.phase is NodePhase.FAILED else f'was {cause.phase.lower()}'}"


def spared(trigger: Trigger, halt: Halt, had_job: bool) -> bool:
    """Returns whether a node with this trigger may still run after the run has halted."""
    if halt is Halt.CANCEL:
        return trigger is Trigger.ALWAYS and had_job
    return trigger in AFTER_FAILURE
