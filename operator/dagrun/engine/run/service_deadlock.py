"""Fails a service when the services of a namespace hold all the room, and each waits for a node that needs some.

`queueing/service_room.py` prevents that, but it cannot foresee computed requests or a cap that is lowered.
"""

from collections.abc import Mapping
from itertools import islice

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
    latest: NodeState | None = None
    stuck: dict[str, Frontier] = {}
    for attempt in namespace_state.usage.residents():
        if not _only_wait_for_slots(attempt.id.run.uid, runs, stuck):
            return
        owner, latest = attempt.id.run.uid, stuck[attempt.id.run.uid].table.find(attempt.id.node)
        if not (latest and latest.is_service and latest.attempt is attempt and latest.phase is NodePhase.RUNNING):
            return
    if latest:
        entries = (each for frontier in (stuck[owner], *stuck.values()) for each in frontier.admission.entries.items())
        for waiter, entry in islice(entries, 1):
            name = waiter.name if entry.run.uid == owner else f"{entry.run.name}/{waiter.name}"
            runs[owner].deny_service(latest.name, f"it leaves {name} no room: {queue.explain(entry, caps)}")


def _only_wait_for_slots(run_uid: str, runs: Mapping[str, RunLifecycle], stuck: dict[str, Frontier]) -> bool:
    """Returns whether the run, and each run that holds a lock which it waits for, waits for no answer and no time.

    Those that were looked at are added to `stuck`.
    """
    pending = [run_uid]
    while pending:
        if (uid := pending.pop()) in stuck:
            continue
        if not ((run := runs.get(uid)) and run.up_to_date and run.state.controls):
            return False
        frontier = stuck[uid] = run.state.controls.frontier
        by_phase, locks = frontier.table.by_phase, dict.fromkeys(claim.waits_at for claim in frontier.locks.waiters())
        waits = by_phase[NodePhase.WAITING] or by_phase[NodePhase.BACKOFF] or frontier.expressions.awaits_answer
        is_held = frontier.mode.suspended or (frontier.table.is_large and frontier.admission.job_limit.cause)
        if waits or is_held or not (frontier.admission.entries or locks):
            return False
        pending += (holder.run.uid for lock in locks if lock for holder in lock.holders)
    return True
