"""Derives a run's outcome from the outcomes of its nodes."""

from dagrun.api.base import format_duration
from dagrun.api.messages import clip, counted, first_line, some
from dagrun.api.phases import Halt, NodePhase, RunPhase, RunReason
from dagrun.engine.facts import RunEnding
from dagrun.engine.namespace_state import NamespaceState
from dagrun.engine.nodes.frontier import Frontier
from dagrun.engine.nodes.table import NodeState, NodeTable
from dagrun.engine.work_budget import GLANCE


def primary_failure(table: NodeTable) -> NodeState | None:
    """Returns the failed node that the run's failure is attributed to.

    It is the first by wave and then by declaration, so that timing never changes it. An item stands for its fan-out.
    """
    failed = (node for node in table.by_phase[NodePhase.FAILED] if node.fails_run and node.items is None)
    return min(failed, key=lambda node: (node.row.wave, node.order), default=None)


def ending_of(frontier: Frontier, namespace_state: NamespaceState) -> RunEnding:
    """Returns the phase, reason and message of a run whose nodes have all ended."""
    table, halt, now = frontier.table, frontier.mode.halt, namespace_state.now
    namespace_state.budget.spend(GLANCE * len(table.declared))
    stuck = [node.name for node in table if node.attempt and not node.attempt.exited and node.resident]
    aside = f"; the pod of {some(stuck)} had not stopped, and holds its slot until it has" if stuck else ""
    if halt is Halt.CANCEL:
        return RunEnding(RunPhase.CANCELLED, RunReason.CANCELLED, "cancelled", now)
    if halt is Halt.RUN_TIMEOUT:
        timeout = frontier.definition.timeout
        limit = "" if timeout is None else f" of {format_duration(timeout)}"
        return RunEnding(RunPhase.FAILED, RunReason.TIMEOUT, f"ran longer than its timeout{limit}{aside}", now)
    if failed := primary_failure(table):
        message = f"{clip(failed.name, 100)} failed: {first_line(failed.row.message)}{aside}"
        return RunEnding(RunPhase.FAILED, RunReason.NODE_FAILED, message, now)
    counts = table.counts.copy()
    counts.subtract(node.phase for node in table.expanded)  # A fan-out counts as its items.
    if cancelled := counts[NodePhase.CANCELLED]:
        message = f"{counted(cancelled, 'node')} stayed cancelled; a Retry without nodes runs the rest"
        return RunEnding(RunPhase.CANCELLED, RunReason.CANCELLED, message, now)
    parts = [f"{counted(counts[NodePhase.SUCCEEDED], 'node')} succeeded"]
    parts += [f"{skipped} skipped"] if (skipped := counts[NodePhase.SKIPPED]) else []
    parts += [f"{allowed} failed as allowed"] if (allowed := counts[NodePhase.FAILED]) else []
    return RunEnding(RunPhase.SUCCEEDED, None, ", ".join(parts) + aside, now)
