"""Fails a service when the services of a namespace hold all the room, and each waits for a node that needs some.

`queueing/service_room.py` prevents that, but it cannot foresee computed requests or a cap that is lowered.
"""

from collections.abc import Mapping

from dagrun.api.phases import NodePhase
from dagrun.engine.namespace_state import NamespaceState
from dagrun.engine.nodes.frontier import Frontier
from dagrun.engine.nodes.node_state import NodeState
from dagrun.engine.run.lifecycle import RunLifecycle


def break_deadlock(namespace_state: NamespaceState, runs: Mapping[str, RunLifecycle]) -> None:
    """Fails the latest service if nothing else could move the queue. The pass must have admitted all that fits."""
    queue, caps = namespace_state.queue, namespace_state.caps
    if not (queue.service_room.granted and queue.size) or caps.hold:
        return
    if namespace_state.awake or namespace_state.unsettled_claims:
        return
    latest: tuple[str, Frontier, NodeState] | None = None
    for attempt in namespace_state.usage.residents():
        run = runs.get(attempt.id.run.uid)
        if not (
            run and run.up_to_date and run.state.controls and _only_queues(frontier := run.state.controls.frontier)
        ):
            return
        node = frontier.table.find(attempt.id.node)
        if not (node and node.is_service and node.attempt is attempt and node.phase is NodePhase.RUNNING):
            return
        latest = run.id.uid, frontier, node
    if latest:
        uid, frontier, node = latest
        waiter, entry = next(iter(frontier.admission.entries.items()))
        runs[uid].deny_service(node.name, f"it leaves {waiter.name} no room: {queue.explain(entry, caps)}")


def _only_queues(frontier: Frontier) -> bool:
    """Returns whether the run waits for a slot, and for no answer and no time."""
    by_phase = frontier.table.by_phase
    waits = by_phase[NodePhase.WAITING] or by_phase[NodePhase.BACKOFF] or frontier.expressions.awaits_answer
    return bool(frontier.admission.entries) and not waits
