"""Defines CronDagRun, which creates DagRuns on a schedule. Its fields mean what they mean on a CronJob."""

import bisect
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Annotated

from pydantic import Field, StrictBool

from dagrun.api.base import Model, SpecModel, Time
from dagrun.api.node import Count
from dagrun.api.spec import DagRunSpec
from dagrun.api.status import Condition


class ConcurrencyPolicy(StrEnum):
    ALLOW = "Allow"
    FORBID = "Forbid"
    REPLACE = "Replace"


class RunMetadata(SpecModel):
    labels: dict[str, str] | None = None
    """Labels for each run."""
    annotations: dict[str, str] | None = None
    """Annotations for each run."""


class RunTemplate(SpecModel):
    metadata: RunMetadata | None = None
    """Labels and annotations for each run."""
    spec: DagRunSpec
    """Each run's spec, without a `key`. `params.scheduledTime` is added to it."""


class CronDagRunSpec(SpecModel):
    schedule: str
    """When to run, as a CronJob takes it: cron's five fields, a macro such as @daily, or @every 1h30m."""
    time_zone: str | None = None
    """The IANA time zone of the schedule. Default UTC."""
    concurrency_policy: ConcurrencyPolicy | None = None
    """What happens while an earlier run is live: Allow, the default, Forbid or Replace."""
    starting_deadline_seconds: Count | None = None
    """A run that cannot start within this time of its schedule is missed."""
    suspend: StrictBool | None = None
    """Starts no new run."""
    successful_jobs_history_limit: Count | None = None
    """How many succeeded runs to keep. Default 3."""
    failed_jobs_history_limit: Count | None = None
    """How many failed or cancelled runs to keep. Default 1."""
    run_template: RunTemplate
    """The DagRun to create."""


class Period(Model):
    first: Time
    """The first scheduled time."""
    last: Time
    """The last."""


@dataclass(frozen=True, slots=True)
class Periods:
    """Holds periods in order, none of which overlap."""

    periods: Sequence[Period]

    def __contains__(self, time: float) -> bool:
        after = bisect.bisect_right(self.periods, time, key=lambda each: each.first)
        return after > 0 and time <= self.periods[after - 1].last


class CronStatus(Model):
    observed_generation: Annotated[int, Field(json_schema_extra={"x-keep-default": True})] = -1
    """The generation of the spec that this status answers."""
    active: list[str] | None = None
    """The runs that have not ended."""
    last_schedule_time: Time | None = None
    """The scheduled time of the latest run."""
    last_successful_time: Time | None = None
    """When a run last succeeded."""
    next_schedule_time: Time | None = None
    """When the next run is due."""
    had_runs: list[Period] | None = None
    """The latest 200 periods in which every scheduled time has had its run. `dagrun backfill` fills the gaps."""
    conditions: list[Condition] | None = None
    """Ready and Stalled."""
