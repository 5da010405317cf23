"""Works out from a run's status how each attempt of a node ended, and when it passed through its stages.

The operator's verdict outranks the container's exit code, since many programs exit with 0 when they are told to stop.
"""

from collections.abc import Iterable
from dataclasses import dataclass

from dagrun.api.phases import EventType, NodePhase, NodeReason
from dagrun.api.status import EarlierAttempt, Event, NodeStatus, RunStatus
from dagrun.client.attempts import Attempt


@dataclass(frozen=True, slots=True)
class AttemptRecord:
    number: int
    phase: NodePhase | None = None
    """The attempt's phase; None where the status no longer says how it ended."""
    reason: str | None = None
    queued_at: float | None = None
    admitted_at: float | None = None
    started_at: float | None = None
    finished_at: float | None = None

    @property
    def ran(self) -> bool:
        """Whether its container started. Without its times, that is assumed unless it failed to start."""
        if self.admitted_at is not None:
            return self.started_at is not None
        return self.reason not in (NodeReason.START_FAILED, NodeReason.START_TIMEOUT)


class AttemptHistory:
    """Reads attempts from a node's row, and from the run's events for what the row has dropped."""

    def __init__(self, status: RunStatus) -> None:
        events = status.events or []
        self._has_every_event = status.state is not None and status.state.event_count == len(events)
        self._failures: dict[tuple[str, int], Event] = {
            (event.nodes[0], event.attempt): event
            for event in events
            if event.type in (EventType.NODE_FAILED, EventType.NODE_RETRIED) and event.nodes and event.attempt
        }

    def timed(self, row: NodeStatus) -> list[AttemptRecord]:
        """Returns the attempts whose times are known, oldest first. The last one may never have got a slot."""
        if row.kind and not row.has_pod:
            return []
        earlier = [self._earlier(row.name, each) for each in row.earlier_attempts or ()]
        # A row keeps the times of its previous attempt until the next one is queued.
        repeats = bool(earlier) and earlier[-1].number == row.attempt and row.admitted_at is not None
        if row.queued_at is None or row.phase is NodePhase.PENDING or repeats:
            return earlier
        return [*earlier, self._latest(row)]

    def every(self, row: NodeStatus, pods: Iterable[Attempt] = ()) -> list[AttemptRecord]:
        """Returns a record for each attempt that has begun. The node's pods fill in what the status has dropped.

        A node without a pod has none, even if it had attempts before an amendment changed its kind.
        """
        timed = {record.number: record for record in self.timed(row)}
        by_number = {pod.number: pod for pod in pods}
        numbers = range(1, (row.attempt or 0) + 1) if row.has_pod else ()
        return [timed.get(number) or self._untimed(row.name, number, by_number.get(number)) for number in numbers]

    def _latest(self, row: NodeStatus) -> AttemptRecord:
        number = (row.attempt or 0) + (row.admitted_at is None)
        phase = NodePhase.FAILED if row.phase is NodePhase.BACKOFF else row.phase
        times = row.queued_at, row.admitted_at, row.started_at
        if phase is NodePhase.CANCELLED and (failure := self._failures.get((row.name, number))):
            # The node was cancelled in its backoff, after this attempt had failed.
            return AttemptRecord(number, NodePhase.FAILED, failure.reason, *times, failure.time)
        return AttemptRecord(number, phase, row.reason, *times, row.finished_at)

    def _earlier(self, node: str, attempt: EarlierAttempt) -> AttemptRecord:
        reason, finished_at = attempt.reason, attempt.finished_at
        failure = self._failures.get((node, attempt.attempt))
        # Timeout is a failure when it was the node's own, and a cancellation when it was the run's.
        stopped = reason in (NodeReason.CANCELLED, NodeReason.FAIL_FAST)
        stopped |= reason is NodeReason.TIMEOUT and self._has_every_event
        times = attempt.queued_at, attempt.admitted_at, attempt.started_at
        if failure and stopped:
            ended_at = min(failure.time, finished_at or failure.time)
            return AttemptRecord(attempt.attempt, NodePhase.FAILED, failure.reason, *times, ended_at)
        phase = NodePhase.CANCELLED if stopped else NodePhase.FAILED if reason else NodePhase.SUCCEEDED
        return AttemptRecord(attempt.attempt, phase, reason, *times, finished_at)

    def _untimed(self, node: str, number: int, pod: Attempt | None) -> AttemptRecord:
        if failure := self._failures.get((node, number)):
            return AttemptRecord(number, NodePhase.FAILED, failure.reason)
        if pod and pod.ended and not pod.interrupted:
            return AttemptRecord(number, NodePhase.FAILED if pod.exit_code else NodePhase.SUCCEEDED)
        return AttemptRecord(number)
