"""Decides what a CronDagRun does next, from its spec, its stored status, its runs and the time alone.

Times are instants, never readings of a local clock, so neither a restart nor a repeated hour changes what is due.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from dagrun.api.base import format_time
from dagrun.api.cron import ConcurrencyPolicy, CronDagRunSpec, CronStatus, Periods
from dagrun.api.phases import RunPhase
from dagrun.definition.rules.schedule import interval, times_after
from dagrun.kube.cron import ScheduledRun, StartedBy

_KEPT_SUCCEEDED = 3
_KEPT_FAILED = 1


@dataclass(frozen=True, slots=True)
class Plan:
    """Says which run a CronDagRun creates now, which runs it cancels, and when it is next due."""

    last: float | None
    """The latest time that has had its run."""
    next: float | None
    start: float | None = None
    """The scheduled time of a run to create now."""
    cancel: Sequence[ScheduledRun] = ()
    note: str = ""
    """Why a time that was due gets no run now."""
    missed: bool = False
    """The latest time is past its starting deadline, and will get no run."""


def latest_due(spec: CronDagRunSpec, after: float, now: float) -> float | None:
    """Returns the latest scheduled time after `after` that has come, if any.

    It looks back in growing steps, so a year without an operator costs no more than a minute.
    """
    reach = 60.0
    while True:
        latest = None
        for time in times_after(spec.schedule, spec.time_zone, max(after, now - reach)):
            if time > now:
                break
            latest = time
        if latest is not None or now - reach <= after:
            return latest
        reach *= 8


def _due_and_next(spec: CronDagRunSpec, last: float | None, since: float, now: float) -> tuple[float | None, ...]:
    """Returns the latest time after `since` that has come, and the first that is still to come."""
    seconds = interval(spec.schedule)
    if seconds is None:
        return latest_due(spec, since, now), next(times_after(spec.schedule, spec.time_zone, max(since, now)), None)
    # As with a CronJob, an interval counts from the last run, and a minute, which names a run, has one at most.
    latest = since + max(now - since, 0) // seconds * seconds
    due = latest if latest > since and (last is None or latest // 60 > last // 60) else None
    taken = due or last
    earliest = max(latest + 1, (taken // 60 + 1) * 60 if taken else 0)
    return due, since + math.ceil((earliest - since) / seconds) * seconds


def plan(spec: CronDagRunSpec, status: CronStatus, created_at: float, runs: Sequence[ScheduledRun], now: float) -> Plan:
    """Decides whether a run is due now, given `suspend`, the starting deadline and the concurrency policy."""
    # A run that the status does not know of was created by a leader that died before it could store that.
    known = [
        status.last_schedule_time,
        *(run.scheduled_at for run in runs if run.is_regular and run.scheduled_at <= now),
    ]
    last = max(filter(None, known), default=None)
    if spec.suspend:
        return Plan(last, None)
    due, upcoming = _due_and_next(spec, last, last or created_at, now)
    if due is None:
        return Plan(last, upcoming)
    is_backfilled = any(run.started_by is StartedBy.BACKFILL and run.scheduled_at == due for run in runs)
    if is_backfilled or due in Periods(status.had_runs or ()):
        return Plan(due, upcoming)
    deadline = spec.starting_deadline_seconds
    if deadline is not None and int(now - due) > deadline:
        return Plan(last, upcoming, note=f"the run for {format_time(due)} missed startingDeadlineSeconds", missed=True)
    live = [run for run in runs if run.outcome is None]
    if live and spec.concurrency_policy is ConcurrencyPolicy.FORBID:
        return Plan(last, upcoming, note=f"the run for {format_time(due)} waits for {live[0].name} to end")
    replaced = live if spec.concurrency_policy is ConcurrencyPolicy.REPLACE else []
    return Plan(last, upcoming, due, [run for run in replaced if run.may_be_replaced])


def surplus(spec: CronDagRunSpec, runs: Sequence[ScheduledRun], now: float) -> list[ScheduledRun]:
    """Returns the ended runs that exceed the history limits."""
    ended = sorted((run for run in runs if run.outcome and run.kept_until <= now), key=lambda run: -run.scheduled_at)
    succeeded = [run for run in ended if run.outcome is RunPhase.SUCCEEDED]
    failed = [run for run in ended if run.outcome is not RunPhase.SUCCEEDED]
    limits = spec.successful_jobs_history_limit, spec.failed_jobs_history_limit
    return [
        *succeeded[_KEPT_SUCCEEDED if limits[0] is None else limits[0] :],
        *failed[_KEPT_FAILED if limits[1] is None else limits[1] :],
    ]
