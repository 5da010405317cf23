"""Derives a run's outcome from the outcomes of its nodes."""

from dataclasses import replace

from dagrun.api.base import format_duration
from dagrun.api.messages import clip, counted, first_line, some
from dagrun.api.phases import Halt, NodePhase, RunPhase, RunReason
from dagrun.engine.facts import RunEnding
from dagrun.engine.namespace_state import NamespaceState
from dagrun.engine.nodes.failures import counted_failures
from dagrun.engine.nodes.frontier import Frontier
from dagrun.engine.nodes.node_state import NodeState
from dagrun.engine.nodes.table import NodeTable
from dagrun.engine.work_budget import GLANCE


def primary_failure(table: NodeTable) -> NodeState | None:
    """Returns the failed node that the run's failure is attributed to.

    It is the first by wave and then by declaration, at each level. It is the innermost node, not its container.
    """
    return next(counted_failures(table.by_phase[NodePhase.FAILED]), None)


def ending_with_result(frontier: Frontier, namespace_state: NamespaceState) -> RunEnding | None:
    """Returns what `ending_of` does with the value of `returns`, or None while that is being evaluated."""
    ending = ending_of(frontier, namespace_state)
    if ending.phase is not RunPhase.SUCCEEDED:
        return ending
    if (decision := frontier.expressions.returned(frontier.table.root)) is None:
        return None
    if decision.failure:
        message = f"{clip(decision.failure[1], 1000)}; correct it, and apply the run with onChange: Amend"
        return RunEnding(RunPhase.FAILED, RunReason.EXPRESSION_ERROR, message, ending.at)
    return replace(ending, result=(decision.result or {}).get("result"))


def ending_of(frontier: Frontier, namespace_state: NamespaceState) -> RunEnding:
    """Returns the phase, reason and message of a run whose nodes have all ended."""
    table, halt, now = frontier.table, frontier.mode.halt, namespace_state.now
    namespace_state.budget.spend(GLANCE * len(table.declared))
    stuck = [node.name for node in table if node.attempt and not node.attempt.exited and node.resident]
    aside = f"; the pod of {some(stuck)} had not stopped, and holds its slot until it has" if stuck else ""
    if halt is Halt.CANCEL:
        return RunEnding(RunPhase.CANCELLED, RunReason.CANCELLED, "cancelled", now)
    if halt is Halt.SUPERSEDED:
        message = f"superseded by {frontier.mode.superseded_by or 'a later run'}, whose lock has policy: Replace"
        return RunEnding(RunPhase.CANCELLED, RunReason.SUPERSEDED, message, now)
    if halt is Halt.RUN_TIMEOUT:
        timeout = frontier.definition.timeout
        limit = "" if timeout is None else f" of {format_duration(timeout)}"
        return RunEnding(RunPhase.FAILED, RunReason.TIMEOUT, f"ran longer than its timeout{limit}{aside}", now)
    if failed := primary_failure(table):
        message = f"{clip(failed.name, 100)} failed: {first_line(failed.row.message)}{aside}"
        return RunEnding(RunPhase.FAILED, RunReason.NODE_FAILED, message, now)
    counts = table.counts.copy()
    counts.subtract(node.phase for node in table.expanded)  # A fan-out or a sub-graph counts as what it holds.
    if any(node.phase is NodePhase.CANCELLED for node in table.root.nodes.values()):
        message = (
            f"{counted(counts[NodePhase.CANCELLED] or 1, 'node')} stayed cancelled; a Retry without nodes runs the rest"
        )
        return RunEnding(RunPhase.CANCELLED, RunReason.CANCELLED, message, now)
    parts = [f"{counted(counts[NodePhase.SUCCEEDED], 'node')} succeeded"]
    parts += [f"{skipped} skipped"] if (skipped := counts[NodePhase.SKIPPED]) else []
    parts += [f"{allowed} failed as allowed"] if (allowed := counts[NodePhase.FAILED]) else []
    return RunEnding(RunPhase.SUCCEEDED, None, ", ".join(parts) + aside, now)
