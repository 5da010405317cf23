"""Defines the Prometheus metrics. No label holds a run's or a node's name, so the number of series is bounded."""

from collections.abc import Callable, Iterator, Mapping

from prometheus_client import Counter, Histogram
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from dagrun.api.status import Counts, RunStatus
from dagrun.engine.scheduler import Scheduler

STEP_LATENCY = Histogram(
    "dagrun_step_latency_seconds",
    "From the exit of a node's last dependency to the creation of its Job, for nodes that did not wait for a slot.",
    buckets=(0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10),
)
_WAITS = (0.01, 0.1, 1, 5, 15, 60, 300, 900, 3600, 14400)
QUEUE_WAIT = Histogram("dagrun_queue_wait_seconds", "From asking for a slot to getting it.", buckets=_WAITS)
WAIT_BY_PRIORITY = Histogram(
    "dagrun_queue_wait_by_priority_seconds", "From asking for a slot to getting it.", ["priority"], buckets=_WAITS
)
LOCK_WAIT = Histogram("dagrun_lock_wait_seconds", "From asking for a lock to getting it.", buckets=_WAITS)
RUNS_FINISHED = Counter("dagrun_runs_finished", "Runs that ended.", ["phase", "reason"])
NODES_FINISHED = Counter("dagrun_nodes_finished", "Nodes that ended.", ["phase"])
SCHEDULED_RUNS = Counter("dagrun_scheduled_runs", "Runs that CronDagRuns created.")
FAULTS = Counter("dagrun_faults", "Times that a loop or a watch died and was started again.")
UNREADABLE = Counter("dagrun_unreadable_objects", "Versions of objects that could not be read.", ["kind"])
REVIEWS = Counter("dagrun_webhook_reviews", "Objects that the webhook was asked about.", ["verdict"])
API_ERRORS = Counter("dagrun_api_errors", "API calls that failed; code 0 means no answer.", ["method", "code"])
CACHE_LOOK_UPS = Counter("dagrun_cache_lookups", "Nodes that looked in the cache.", ["result"])
RUNS_ARCHIVED = Counter("dagrun_runs_archived", "Runs that were stored in a DagStore.")
STORE_ERRORS = Counter("dagrun_store_errors", "The operator's own calls to a DagStore that failed.")

_MOST_PRIORITIES = 20
_priorities = {0}


def observe_queue_wait(seconds: float, priority: int) -> None:
    """Records a node's wait. Users choose the priorities, so only the first twenty get series of their own."""
    if len(_priorities) < _MOST_PRIORITIES:
        _priorities.add(priority)
    QUEUE_WAIT.observe(seconds)
    WAIT_BY_PRIORITY.labels(priority if priority in _priorities else "other").observe(seconds)


def count_nodes(before: RunStatus, after: RunStatus) -> None:
    """Counts the nodes that ended between two stored statuses, so that a new leader counts nothing again."""
    if after.counts and not after.reused_from:
        for phase in ("succeeded", "failed", "skipped", "cancelled"):
            rise = getattr(after.counts, phase) - getattr(before.counts or Counts(), phase)
            NODES_FINISHED.labels(phase.capitalize()).inc(max(rise, 0))


class Gauges(Collector):
    """Reads the gauges from the schedulers at each scrape, so a namespace that has gone leaves no series behind."""

    def __init__(self, schedulers: Callable[[], Mapping[str, Scheduler] | None], clock: Callable[[], float]) -> None:
        """Takes a function that returns the schedulers by namespace, or None on a standby."""
        self._schedulers = schedulers
        self._clock = clock

    def collect(self) -> Iterator[GaugeMetricFamily]:
        def gauge(name: str, meaning: str, *labels: str) -> GaugeMetricFamily:
            return GaugeMetricFamily(f"dagrun_{name}", meaning, labels=["namespace", *labels])

        schedulers = self._schedulers()
        yield GaugeMetricFamily("dagrun_leader", "1 on the operator that holds the Lease.", int(schedulers is not None))
        runs = gauge("active_runs", "Runs that have not ended.")
        residents = gauge("resident_nodes", "Attempts that hold a slot.")
        queued = gauge("queued_nodes", "Nodes that wait for a slot.")
        waited = gauge("queue_head_wait_seconds", "How long the first in the queue has waited.")
        hard = gauge("quota_hard", "The lowest cap of the DagQuotas, in nodes, cores, bytes or pieces.", "resource")
        used = gauge("quota_used", "What residents use of a capped resource.", "resource")
        holders = gauge("lock_holders", "Runs and nodes that hold a lock, once for each lock.")
        waiters = gauge("lock_waiters", "Runs and nodes that wait for a lock.")
        lock_waited = gauge("lock_longest_wait_seconds", "How long the earliest of them has waited.")
        for namespace, scheduler in (schedulers or {}).items():
            figures = scheduler.figures()
            runs.add_metric([namespace], figures.active_runs)
            residents.add_metric([namespace], figures.residents)
            queued.add_metric([namespace], figures.queued)
            holders.add_metric([namespace], figures.lock_holders)
            waiters.add_metric([namespace], figures.lock_waiters)
            for family, since in ((waited, figures.head_queued_at), (lock_waited, figures.oldest_lock_wait_since)):
                family.add_metric([namespace], 0 if since is None else max(self._clock() - since, 0))
            for resource, thousandths in figures.hard.items():
                hard.add_metric([namespace, resource], thousandths / 1000)
                used.add_metric([namespace, resource], figures.used[resource] / 1000)
        yield from (runs, residents, queued, waited, hard, used, holders, waiters, lock_waited)
