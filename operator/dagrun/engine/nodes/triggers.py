"""Decides whether a node runs once all its dependencies have ended, and which nodes a halted run spares."""

from collections.abc import Sequence

from dagrun.api.node import Trigger
from dagrun.api.phases import Halt, NodeKind, NodePhase, NodeReason
from dagrun.engine.nodes.node_state import GraphState, NodeState
from dagrun.engine.work_budget import GLANCE, Sliced

AFTER_FAILURE = (Trigger.ANY_FAILED, Trigger.ALWAYS)


def went_wrong(node: NodeState) -> bool:
    """Returns whether the node counts as failed for the triggers of its dependents."""
    return node.fails_graph or node.phase is NodePhase.CANCELLED or node.row.reason is NodeReason.UPSTREAM_FAILED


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


def mark_prompt_skips(graph: GraphState) -> Sliced[None]:
    """Marks the nodes whose skip something waits for: a node that runs after a failure, a service or a sub-graph."""
    everyone = graph.owner is not None or bool(graph.finalizers)
    stack = [
        node
        for node in graph.nodes.values()
        if everyone or node.definition.trigger in AFTER_FAILURE or node.definition.services
    ]
    while stack:
        if not (node := stack.pop()).skips_at_once:
            node.skips_at_once = True
            stack += () if everyone else node.written_dependencies()
        yield GLANCE


def spared(node: NodeState, halt: Halt, had_job: bool) -> bool:
    """Returns whether the node may still run after the run has halted, by its own trigger or that of a sub-graph."""
    if node.definition.kind is NodeKind.APPROVAL and (halt.cancels or halt is Halt.RUN_TIMEOUT):
        return False  # The run must end without anyone's help.
    triggers = (Trigger.ALWAYS,) * had_job if halt.cancels else AFTER_FAILURE
    return any(each.definition.trigger in triggers for each in (node, *node.containers()))
