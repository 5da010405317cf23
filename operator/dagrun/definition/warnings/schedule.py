"""Warns of a schedule that asks for more runs than a CronDagRun makes."""

from collections.abc import Iterator

from dagrun.definition.problems import quote
from dagrun.definition.warnings.findings import Finding

SHORTEST_PERIOD = 60


def schedule_findings(schedule: str) -> Iterator[Finding]:
    """Yields a finding for an `@every` interval of less than a minute."""
    # A run has no schedule, and its check need not wait for the cron library to load.
    from dagrun.definition.rules.schedule import interval

    if (seconds := interval(schedule)) and seconds < SHORTEST_PERIOD:
        message = f"{quote(schedule)} runs only once a minute, since a minute has one run at most; write @every 1m"
        yield Finding("schedule", ("spec", "schedule"), message)
