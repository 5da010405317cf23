"""Reads and checks cron schedules and time zones as a CronJob does."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from fractions import Fraction
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

from cronsim import CronSim, CronSimError

from dagrun.definition.problems import Hints, quote

_MACROS = {
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
    "@monthly": "0 0 1 * *",
    "@weekly": "0 0 * * 0",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@hourly": "0 * * * *",
}
_LONGEST_SCHEDULE = 1000
# cronsim takes a start inside a repeated hour for the first of the two. No change of the clocks is this long.
_LEAD_IN = 3 * 3600
# A duration as Go's time.ParseDuration reads it.
_NANOSECONDS = {
    "ns": 1,
    **dict.fromkeys(("us", "\N{MICRO SIGN}s", "\N{GREEK SMALL LETTER MU}s"), 10**3),
    "ms": 10**6,
    "s": 10**9,
    "m": 60 * 10**9,
    "h": 3600 * 10**9,
}
_DURATION_PART = rf"([0-9]+(?:\.[0-9]*)?|\.[0-9]+)({'|'.join(_NANOSECONDS)})"
_EVERY = re.compile(rf"@every (?P<sign>[-+]?)(?:0|(?P<parts>(?:{_DURATION_PART})+))")


def cron_expression(schedule: str) -> str:
    """Returns the five fields that mean to cronsim what the schedule means to a CronJob.

    cronsim follows Debian's cron, and a CronJob follows robfig/cron. What only cronsim knows, such as 7 for Sunday or
    `L` for the last day, is left as it is.
    """
    fields = _MACROS.get(schedule.strip(), schedule).split()
    if len(fields) != 5:
        return " ".join(fields)
    minutes, hours, days, months, weekdays = map(_terms, fields)
    # A CronJob's week ends on 6, so `1/2` does not reach Sunday as 7.
    weekdays = [re.sub(r"^(0*[0-6]|[A-Za-z]{3})/", r"\1-6/", term) for term in weekdays]
    terms = minutes, hours, _day_terms(days, "1-31"), months, _day_terms(weekdays, "0-6")
    return " ".join(",".join(each) or "," for each in terms)


def _terms(field: str) -> list[str]:
    """Splits a field at its commas. A CronJob ignores empty terms, plus signs, and the end of a range from `*`."""
    unsigned = re.sub(r"(?<![^-,/])\+(?=[0-9])", "", field)
    return [re.sub(r"^[*?](-[^/]*)?", "*", term) for term in unsigned.split(",") if term]


def _day_terms(terms: list[str], whole_range: str) -> list[str]:
    """Writes a day field so that it starts with `*` only if a CronJob takes it as unrestricted.

    Where both day fields are restricted, a day needs to match only one. For a CronJob, `*/2` is a restriction.
    """
    if any(re.fullmatch(r"\*(/0*1)?", term) for term in terms):
        return ["*", *(term for term in terms if term != "*")]
    return [re.sub(r"^\*/", f"{whole_range}/", term) for term in terms]


def interval(schedule: str) -> int | None:
    """Returns the seconds of `@every DURATION`, whole and at least one as for a CronJob. Other schedules have none."""
    found = _EVERY.fullmatch(schedule.strip())
    if found is None or len(schedule) > _LONGEST_SCHEDULE:
        return None
    parts = re.findall(_DURATION_PART, found["parts"] or "")
    nanoseconds = sum(int(Fraction(number) * _NANOSECONDS[unit]) for number, unit in parts)
    if nanoseconds >= 2**63:
        return None
    return 1 if found["sign"] == "-" else max(nanoseconds // _NANOSECONDS["s"], 1)


def schedule_fault(schedule: str) -> str | None:
    """Returns why the schedule is not valid, or None if it is."""
    if "TZ=" in schedule:
        return "cannot hold a time zone; set timeZone"
    if schedule.strip().startswith("@every"):
        advice = "write a duration in h, m and s after @every, such as @every 1h30m"
        return None if interval(schedule) else f"{quote(schedule)} is no schedule; {advice}"
    fields = _MACROS.get(schedule.strip(), schedule).split()
    if len(fields) != 5 or len(" ".join(fields)) > _LONGEST_SCHEDULE:
        forms = f"cron's five fields, @every with a duration, or one of {', '.join(_MACROS)}"
        return f"{quote(schedule)} is no schedule; write {forms}"
    minutes, hours, days, months, weekdays = cron_expression(schedule).split()
    start = datetime(2000, 1, 1, tzinfo=UTC)
    try:
        # Days and months are read apart, since cronsim calls the 30th a bad day if the month is February.
        CronSim(f"{minutes} {hours} {days} * {weekdays}", start)
        CronSim(f"* * * {months} *", start)
    except (CronSimError, ValueError) as error:
        return f"{quote(schedule)} is no schedule: {str(error).lower()}"
    # `0 0 30 2 1,*` is never due either, but the first release accepted it.
    if fields[4][0] in "*?" and next(moments_after(schedule, start), None) is None:
        return f"{quote(schedule)} is never due; to keep a schedule from running, set suspend"
    return None


def moments_after(schedule: str, start: datetime) -> Iterator[datetime]:
    """Yields the times of a valid schedule other than `@every`, in the time zone of `start`."""
    with suppress(CronSimError):  # Its months have no such day.
        yield from CronSim(cron_expression(schedule), start)


def times_after(schedule: str, time_zone: str | None, after: float) -> Iterator[float]:
    """Yields the times of a cron schedule that come after `after`.

    A time that the clocks skip is due when they jump. One that they repeat is due once, unless the hour or the minute
    begins with `*`: such a schedule keeps its rhythm.
    """
    start = datetime.fromtimestamp(after - _LEAD_IN, ZoneInfo(time_zone or "UTC"))
    for moment in moments_after(schedule, start):
        if moment.timestamp() > after:
            yield (after := moment.timestamp())


@cache
def time_zones() -> frozenset[str]:
    # `localtime` would depend on the operator's machine.
    return frozenset(available_timezones() - {"localtime"})


def time_zone_fault(name: str) -> str | None:
    if name in time_zones():
        return None
    hint = Hints().nearest(name, sorted(time_zones())) or "; write one like Europe/Paris"
    return f"unknown time zone {quote(name)}{hint}"
