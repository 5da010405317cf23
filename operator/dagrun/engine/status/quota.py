"""What a DagQuota shows of its namespace."""

from itertools import islice

from dagrun.api.base import format_quantity
from dagrun.api.quota import Holder, QueueEntry, QuotaStatus
from dagrun.engine.facts import QuotaFact
from dagrun.engine.namespace_state import Commons
from dagrun.engine.status.conditions import conditions

_SHOWN = 20


def quota_status(commons: Commons, quota: QuotaFact, previous: QuotaStatus) -> QuotaStatus:
    queue = [
        QueueEntry(
            run=entry.run.name,
            node=entry.nodes[0],
            size=len(entry.nodes),
            since=round(entry.since, 3),
            message=commons.queue.explain(entry, commons.caps),
        )
        for entry in commons.queue.head(_SHOWN)
    ]
    residents = islice(commons.residency.residents(), _SHOWN)
    holders = [Holder(run=each.id.run.name, node=each.id.node, job=each.id.job) for each in residents]
    reason = "Invalid" if quota.problem else "Suspended" if quota.suspend else "Enforced"
    verdicts = [
        ("Ready", quota.problem is None, reason, quota.problem or ""),
        ("Stalled", quota.problem is not None, reason, quota.problem or ""),
    ]
    return QuotaStatus(
        observed_generation=quota.generation,
        hard={name: format_quantity(amount) for name, amount in quota.hard.items()},
        used={name: format_quantity(commons.residency.used[name]) for name in quota.hard},
        queued=commons.queue.size,
        queue=queue or None,
        holders=holders or None,
        conditions=conditions(verdicts, previous.conditions, quota.generation, commons.now),
    )
