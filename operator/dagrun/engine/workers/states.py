"""Tracks a worker, which is a Job that holds a slot, and a task, which is one attempt of a node on a worker."""

from dataclasses import dataclass

from dagrun.api.phases import NodeReason
from dagrun.definition.model import WorkerSettings
from dagrun.engine.attempt_state import AttemptPhase, AttemptState
from dagrun.engine.effects import WorkerOrder
from dagrun.engine.facts import AttemptId, Ending, JobFact, Link, PodFact, TaskFact

_KILLED = 137
PoolId = tuple[str, str]
"""A run's UID, and the hash of what its nodes' pods have in common."""


@dataclass(frozen=True, slots=True)
class WorkerRequest:
    """Says which workers may run a node that waits in the queue."""

    pool: PoolId
    max: int
    idle: float


class WorkerState(AttemptState):
    """Holds a worker's Job and pods, its stream and its present task."""

    __slots__ = (
        "closing_since",
        "had_failure",
        "has_journal",
        "idle",
        "idle_since",
        "is_inherited",
        "link",
        "order",
        "own_pod",
        "pool",
        "task",
        "was_ready",
    )

    def __init__(self, attempt_id: AttemptId, now: float) -> None:
        super().__init__(attempt_id, now)
        self.pool: PoolId | None = None
        self.task: TaskState | None = None
        self.link = Link.NONE
        self.was_ready = False
        self.is_inherited = False
        self.has_journal = True
        """Every attempt that it has been sent is known."""
        self.had_failure = False
        self.idle, self.idle_since = WorkerSettings(1).idle, now
        self.closing_since: float | None = None
        """Since when it takes no further node."""
        self.order: WorkerOrder | None = None
        self.own_pod: PodFact | None = None
        """The latest report of the first of its pods to start. A second pod knows nothing of that one's nodes."""

    @property
    def occupant(self) -> AttemptState:
        return self.task or self

    def see_job(self, job: JobFact, now: float) -> None:
        super().see_job(job, now)
        self.pool = job.attempt.run.uid, job.pool or ""

    def update_own_pod(self) -> None:
        if self.own_pod:
            self.own_pod = self.pods.get(self.own_pod.uid, self.own_pod)
        else:
            started = (pod for pod in self.pods.values() if pod.started_at is not None)
            self.own_pod = min(started, key=lambda pod: (pod.started_at, pod.interrupted, pod.name), default=None)

    @property
    def has_ended(self) -> bool:
        """Returns whether its container has ended, or will never start."""
        if pod := self.own_pod:
            return pod.ending is not None or pod.uid not in self.pods
        return self.phase is AttemptPhase.NOT_CREATED or self.verdict() is not None

    @property
    def has_quit(self) -> bool:
        """Returns whether it has exited on the operator's word that all its outcomes were stored."""
        return self.own_pod is not None and self.own_pod.ending is not None and self.own_pod.ending.exit_code == 0

    @property
    def own_ending(self) -> Ending | None:
        return (self.own_pod.ending if self.own_pod else None) or self.verdict()

    @property
    def takes_nodes(self) -> bool:
        is_ending = self.has_ended or self.stop_cause or (self.own_pod and self.own_pod.interrupted)
        return not is_ending and self.closing_since is None

    @property
    def is_unread(self) -> bool:
        """Returns whether it may yet tell of nodes that an earlier leader has sent it."""
        return not self.has_journal and self.own_pod is not None and self.link is not Link.CLOSED

    @property
    def is_needed(self) -> bool:
        is_attached = self.order is not None and self.link is not Link.CLOSED
        return super().is_needed or self.task is not None or is_attached

    def loss(self) -> Ending:
        """Returns how the node has ended that the worker ran when its container did."""
        ending = self.own_ending
        if ending and ending.reason is NodeReason.OOM_KILLED and ending.exit_code == _KILLED:
            return Ending(ending.reason, ending.message, _KILLED, container=ending.container)
        if ending and ending.reason is not NodeReason.DISRUPTED:
            return Ending(NodeReason.DISRUPTED, f"its worker has ended with exit code {ending.exit_code}")
        return Ending(NodeReason.DISRUPTED, f"its worker was lost: {ending.message if ending else 'its pod is gone'}")


class TaskState(AttemptState):
    """Holds an attempt that runs on a worker. It has no Job and takes no slot, and is kept until it is stored."""

    __slots__ = (
        "awaits_worker_job",
        "is_pinned",
        "is_stored",
        "key",
        "message",
        "sent_at",
        "shown_at",
        "stopped_at",
        "was_returned",
        "worker",
    )

    def __init__(self, attempt_id: AttemptId, now: float) -> None:
        super().__init__(attempt_id, now)
        self.worker: WorkerState | None = None
        self.sent_at: float | None = None
        self.shown_at = now
        """Until then its row need not say that it has started, since most tasks end sooner."""
        self.stopped_at: float | None = None
        self.key: str | None = None
        self.message: str | None = None
        self.is_pinned = False
        """It must not move to another worker, since a stored status names its own."""
        self.awaits_worker_job = False
        """It is pinned, and no row can name its worker yet, which has no Job."""
        self.is_stored = False
        self.was_returned = False
        """Its worker never got it, and its node goes back to the queue."""

    def see_start(self, fact: TaskFact) -> None:
        self.move_to(AttemptPhase.CREATED)
        self.sent_at, self.limits, self.locks, self.key = fact.started_at, fact.limits, fact.locks, fact.cache_key

    def give_up(self, ending: Ending | None) -> None:
        """Ends a task that never ran, with a failure or, without one, by returning its node to the queue."""
        self.phase, self.launch, self.sent_at = AttemptPhase.NOT_CREATED, None, None
        self.ending, self.was_returned = ending, ending is None

    @property
    def host(self) -> AttemptState:
        return self.worker or self

    @property
    def created_at(self) -> float | None:
        return self.sent_at

    @property
    def started_at(self) -> float | None:
        return self.sent_at

    def exact_time(self, reported: float, now: float) -> float:
        return reported

    def runs_past(self, deadline: float) -> bool:
        return self.launching or not (self.worker and self.worker.link is Link.DOWN)

    @property
    def exists(self) -> bool:
        return self.sent_at is not None

    @property
    def cache_key(self) -> str | None:
        return self.key

    @property
    def resident(self) -> bool:
        return self.launching or (self.exists and self.ending is None)

    @property
    def is_needed(self) -> bool:
        return self.followed or self.resident or (self.exists and not self.is_stored)

    @property
    def exited(self) -> bool:
        return self.ending is not None

    @property
    def stop_timeout(self) -> float:
        return self.worker.stop_timeout if self.worker else 0.0

    def verdict(self) -> Ending | None:
        return self.ending
