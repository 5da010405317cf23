"""Warns where a run is deleted, and its Jobs and logs with it, before the `retention` that it asks for."""

from collections.abc import Iterator
from datetime import UTC, datetime
from itertools import islice

from dagrun.api.base import JsonObject, format_duration, parse_duration
from dagrun.definition.warnings.findings import Finding
from dagrun.definition.warnings.layout import Layout
from dagrun.definition.warnings.schedule import SHORTEST_PERIOD

_HISTORY_LIMITS = {"successfulJobsHistoryLimit": 3, "failedJobsHistoryLimit": 1}
_SAMPLED_TIMES = 100


def retention_findings(layout: Layout) -> Iterator[Finding]:
    """Yields a finding if `deleteAfter` is shorter than a `retention` that is written out."""
    retention, delete_after = layout.get("retention"), layout.get("deleteAfter")
    if retention is not None and delete_after is not None and parse_duration(delete_after) < parse_duration(retention):
        message = f"deletes the run with its Jobs and logs after {delete_after}, before its retention of {retention}"
        yield Finding("deleteAfter", layout.fields["deleteAfter"].path, message)


def history_findings(spec: JsonObject, layout: Layout) -> Iterator[Finding]:
    """Yields a finding for each history limit of a CronDagRun that undercuts a `retention` that is written out."""
    retention = layout.get("retention")
    if retention is None or (period := _mean_period(spec["schedule"])) is None:
        return
    for name, default in _HISTORY_LIMITS.items():
        limit = default if spec.get(name) is None else spec[name]
        # The tolerance is for months, which differ in length.
        if limit * period * 1.02 < parse_duration(retention):
            needed = -int(-parse_duration(retention) // period)
            subject = f"is {limit}" if spec.get(name) is not None else f"is {limit} by default"
            when = f"about {format_duration(_rounded(limit * period))} after it ends" if limit else "as soon as it ends"
            message = f"{subject}, so a run can be deleted {when}, before its retention of {retention}"
            yield Finding(name, ("spec", name), f"{message}; raise the limit to {needed:,}")


def _rounded(seconds: float) -> float:
    unit = next(unit for unit in (86400, 3600, 60, 1) if seconds >= 2 * unit or unit == 1)
    return round(seconds / unit) * unit


def _mean_period(schedule: str) -> float | None:
    """Returns the mean time between two runs, if there are two. A fixed start keeps it the same on every day."""
    # A run has no schedule, and its check need not wait for the cron library to load.
    from dagrun.definition.rules.schedule import interval, moments_after

    if seconds := interval(schedule):
        return max(seconds, SHORTEST_PERIOD)
    times = list(islice(moments_after(schedule, datetime(2024, 1, 1, tzinfo=UTC)), _SAMPLED_TIMES))
    return (times[-1] - times[0]).total_seconds() / (len(times) - 1) if len(times) > 1 else None
