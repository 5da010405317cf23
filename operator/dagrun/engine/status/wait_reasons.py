"""Says in words why a node or a run waits. This is worked out when a status is written, and never kept as state."""

from dagrun.api.base import format_time
from dagrun.api.messages import clip, first_line, some
from dagrun.api.phases import Halt, NodePhase
from dagrun.engine.namespace_state import NamespaceState
from dagrun.engine.nodes.frontier import Frontier
from dagrun.engine.nodes.table import NodeState
from dagrun.engine.nodes.triggers import went_wrong

_HALTING = {Halt.CANCEL: "cancelling", Halt.FAIL_FAST: "failing fast", Halt.RUN_TIMEOUT: "timed out"}


def node_wait(namespace_state: NamespaceState, frontier: Frontier, node: NodeState) -> str | None:
    """Says what a pending or queued node, or a running fan-out, waits for."""
    if entry := frontier.admission.entries.get(node):
        return namespace_state.queue.explain(entry, namespace_state.caps)
    if node.items is not None:
        return f"{len(node.items) - node.unmet} of {len(node.items)} items have ended"
    dependencies = [] if node.parent else frontier.table.dependencies(node)
    if unsettled := [each.name for each in dependencies if not each.settled]:
        return f"waits for {some(unsettled)}"
    if (node.parent or node).name in frontier.mode.frozen:
        return "waits for an amendment that changes it"
    if node.resident:
        return "waits for its previous attempt to stop"
    if node in frontier.admission.offered:
        return _held(frontier, node)
    if failed := next(filter(went_wrong, dependencies), None):
        return f"will be skipped once the run is quiet, unless {clip(failed.name, 60)} is revived"
    return None


def _held(frontier: Frontier, node: NodeState) -> str:
    if frontier.mode.suspended:
        return "the run is suspended"
    if (limit := frontier.admission.limit_holding(node)) is not None:
        return f"held by maxParallel: {limit}"
    members = [frontier.table[name] for name in node.definition.group]
    late = [each.name for each in members if not each.phase.ended and each not in frontier.admission.offered]
    return f"waits for its group: {some(late)}"


def run_wait(namespace_state: NamespaceState, frontier: Frontier) -> str:
    """Sums up in one line what a live run is doing and waiting for."""
    by_phase: dict[NodePhase, list[NodeState]] = {phase: [] for phase in NodePhase}
    stopping: list[NodeState] = []
    for node in frontier.table:
        by_phase[NodePhase.PENDING if node.fans_out else node.phase].append(node)
        if node.attempt and not node.attempt.followed and not node.attempt.exited and node.resident:
            stopping.append(node)
    parts = [_HALTING[frontier.mode.halt]] if frontier.mode.halt else []
    parts += ["suspended"] if frontier.mode.suspended else []
    under_way = by_phase[NodePhase.RUNNING] + by_phase[NodePhase.STARTING]
    if troubled := next((node for node in under_way if node.row.message), None):
        parts.append(f"{clip(troubled.name, 60)}: {first_line(troubled.row.message, 160)}")
    elif under_way:
        verb = "running" if by_phase[NodePhase.RUNNING] else "starting"
        parts.append(f"{verb} {some([node.name for node in by_phase[NodePhase.RUNNING] or under_way], 2)}")
    if stopping:
        parts.append(_stopping(stopping))
    if queued := by_phase[NodePhase.QUEUED]:
        parts.append(f"{len(queued)} queued: {first_line(node_wait(namespace_state, frontier, queued[0]), 160)}")
    if backing_off := by_phase[NodePhase.BACKOFF]:
        first = min(backing_off, key=lambda node: node.row.retry_at or 0)
        parts.append(f"{clip(first.name, 60)} retries at {format_time(round(first.row.retry_at or 0))}")
    return "; ".join(parts) or "starting"


def _stopping(nodes: list[NodeState]) -> str:
    pods = [pod.name for node in nodes if node.attempt for pod in node.attempt.live_pods]
    holder = f" (pod {pods[0]} holds its slot)" if pods else ""
    refusal = next(filter(None, (node.attempt and node.attempt.stop_refusal for node in nodes)), None)
    cause = f", which the cluster refuses: {first_line(refusal, 400)}" if refusal else ""
    return f"waiting for {some([node.name for node in nodes], 2)} to stop{holder}{cause}"
