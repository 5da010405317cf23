"""Keeps the record of the scheduled times that have had a run, which outlasts the runs. `dagrun backfill` reads it."""

from collections.abc import Iterable

from dagrun.api.cron import CronDagRunSpec, Period, Periods
from dagrun.definition.rules.schedule import times_after

# Past this, the oldest gap is closed: a time that is forgotten counts as having had its run, so none runs twice.
MOST_PERIODS = 200


def with_times(spec: CronDagRunSpec, record: Periods, times: Iterable[float]) -> list[Period]:
    """Returns the record with these times. Periods with no scheduled time between them become one."""
    added = set(times)
    merged: list[Period] = []
    for period in sorted([*record.periods, *(Period(first=it, last=it) for it in added)], key=lambda it: it.first):
        before = merged[-1] if merged else None
        if before and (period.first in added or before.last in added) and _follows(spec, before, period):
            merged[-1] = Period(first=before.first, last=max(before.last, period.last))
        else:
            merged.append(period)
    if (surplus := len(merged) - MOST_PERIODS) > 0:
        merged[: surplus + 1] = [Period(first=merged[0].first, last=merged[surplus].last)]
    return merged


def _follows(spec: CronDagRunSpec, earlier: Period, later: Period) -> bool:
    return next(times_after(spec.schedule, spec.time_zone, earlier.last), later.first) >= later.first
