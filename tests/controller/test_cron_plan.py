from datetime import datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dagrun.api.base import format_time
from dagrun.api.cron import CronDagRunSpec, CronStatus, Period, Periods
from dagrun.api.phases import RunPhase
from dagrun.controller.cron.plan import plan, surplus
from dagrun.controller.cron.record import MOST_PERIODS, with_times
from dagrun.definition.rules.schedule import schedule_fault
from dagrun.kube.cron import ScheduledRun, StartedBy

HOUR, DAY = 3600, 86400


def at(text):
    return datetime.fromisoformat(f"{text}Z").timestamp()


NOON = at("2026-06-01T12:00")


def spec(schedule="0 * * * *", **fields):
    return CronDagRunSpec.model_validate({"schedule": schedule, "runTemplate": {"spec": {}}, **fields})


def made(time, outcome=None, **fields):
    return ScheduledRun(format_time(time), "uid", 1, time, outcome, **fields)


def decide(cron, now, last=None, runs=()):
    return plan(cron, CronStatus(last_schedule_time=last), NOON - 30, runs, now)


def started(cron, created_at, moments):
    """Each moment is a new leader's, who knows only the stored status."""
    times = []
    for now in moments:
        start = plan(cron, CronStatus(last_schedule_time=max(times, default=None)), created_at, [], now).start
        times += filter(None, [start])
    return [format_time(time)[8:16] for time in times]


@pytest.mark.parametrize(
    ("schedule", "zone", "first", "expected"),
    [
        ("30 2 * * *", "Europe/Paris", "2026-03-28", ["28T01:30", "29T01:00", "30T00:30"]),
        ("30 2 * * *", "Europe/Paris", "2026-10-24", ["24T00:30", "25T00:30", "26T01:30"]),
        ("30 2 * * *", "America/New_York", "2026-03-07", ["07T07:30", "08T07:00", "09T06:30"]),
        ("30 1 * * *", "America/New_York", "2026-10-31", ["31T05:30", "01T05:30", "02T06:30"]),
        ("@daily", "America/Santiago", "2026-09-05", ["05T04:00", "06T04:00", "07T03:00"]),
        ("45 1 * * *", "Australia/Lord_Howe", "2026-04-03", ["03T14:45", "04T14:45", "05T15:15"]),
    ],
)
def test_a_daily_time_runs_once_on_the_days_when_the_clocks_change(schedule, zone, first, expected):
    start = at(f"{first}T00:00")
    moments = range(int(start), int(start) + 3 * DAY, 7 * 60)
    assert started(spec(schedule, timeZone=zone), start, moments) == expected


@pytest.mark.parametrize("day", ["2026-03-28", "2026-10-24"])
@pytest.mark.parametrize(("schedule", "period"), [("@hourly", HOUR), ("*/20 * * * *", 1200)])
def test_a_schedule_with_a_wildcard_keeps_its_rhythm_when_the_clocks_change(day, schedule, period):
    start = int(at(f"{day}T21:00"))
    times = started(spec(schedule, timeZone="Europe/Paris"), start, range(start, start + 8 * HOUR, 5 * 60))
    assert times == [format_time(time)[8:16] for time in range(start + period, start + 8 * HOUR, period)]


@settings(deadline=None, max_examples=50)
@given(
    st.sampled_from(["2026-03-28T22:00", "2026-10-24T22:00"]),
    st.sampled_from(["15,45 1-3 * * *", "0 2,3 * * *", "*/30 2 * * *", "@hourly"]),
    st.lists(st.integers(0, 6 * HOUR), max_size=20),
)
def test_restarts_at_any_moments_change_nothing(first, schedule, restarts):
    cron, start = spec(schedule, timeZone="Europe/Paris"), int(at(first))
    regular = range(start, start + 6 * HOUR + 1, 15 * 60)
    expected = started(cron, start, regular)
    assert started(cron, start, sorted([*regular, *(start + each for each in restarts)])) == expected
    assert len(set(expected)) == len(expected)


def test_nothing_is_due_from_before_the_schedule_existed():
    planned = decide(spec(), NOON - 1)
    assert (planned.start, planned.next) == (None, NOON)
    assert decide(spec(), NOON).start == NOON


@pytest.mark.parametrize(
    ("schedule", "latest"), [("* * * * *", "2036-06-01T12:34"), ("0 0 29 2 *", "2036-02-29T00:00")]
)
def test_after_years_without_an_operator_only_the_latest_time_runs(schedule, latest):
    assert decide(spec(schedule), at("2036-06-01T12:34:56")).start == at(latest)


def test_a_run_that_the_status_does_not_know_of_counts():
    planned = decide(spec(), NOON + 5, runs=[made(NOON)])
    assert (planned.start, planned.last) == (None, NOON)


def test_a_clock_that_is_set_back_repeats_nothing():
    planned = decide(spec(), NOON + 5, last=NOON + 2 * HOUR)
    assert (planned.start, planned.next) == (None, NOON + 3 * HOUR)


def test_a_time_past_its_deadline_is_missed_and_says_so():
    cron = spec(startingDeadlineSeconds=60)
    assert decide(cron, NOON + 60).start == NOON
    planned = decide(cron, NOON + 61)
    assert (planned.start, planned.next) == (None, NOON + HOUR)
    assert "2026-06-01T12:00:00Z missed" in planned.note


def test_a_suspended_schedule_starts_nothing():
    planned = decide(spec(suspend=True), NOON)
    assert (planned.start, planned.next) == (None, None)


@pytest.mark.parametrize(
    ("policy", "start", "cancels"), [("Allow", NOON, 0), ("Forbid", None, 0), ("Replace", NOON, 1)]
)
def test_the_concurrency_policy_concerns_live_runs_only(policy, start, cancels):
    cron, ended = spec(concurrencyPolicy=policy), made(NOON - 3 * HOUR, RunPhase.FAILED)
    live = [made(NOON - 2 * HOUR, cancelled=True), made(NOON - HOUR)]
    planned = decide(cron, NOON, runs=[ended, *live])
    assert (planned.start, len(planned.cancel)) == (start, cancels)
    assert decide(cron, NOON, runs=[ended]).start == NOON


def test_history_keeps_the_latest_of_each_outcome_and_every_live_run():
    outcomes = [None, *[RunPhase.SUCCEEDED] * 4, RunPhase.CANCELLED, RunPhase.FAILED]
    runs = [made(index, outcome) for index, outcome in enumerate(outcomes)]
    assert surplus(spec(), runs, 0) == [runs[1], runs[5]]
    assert set(surplus(spec(successfulJobsHistoryLimit=0, failedJobsHistoryLimit=0), runs, 0)) == set(runs[1:])


@pytest.mark.parametrize(
    ("schedule", "days"),
    [
        # 1 June 2026 is a Monday.
        ("0 0 */2 * 1", [1, 3, 5, 7, 8, 9, 11, 13]),
        ("0 0 ?/2 * MON", [1, 3, 5, 7, 8, 9, 11, 13]),
        ("0 0 3 * */4", [3, 4, 7, 11, 14]),
        ("0 0 */1 * 1", [1, 8]),
        ("0 0 5,* * 1", [1, 8]),
        ("0 0 5 * 1,?", [5]),
        ("0 0 1-31 * 1", list(range(1, 15))),
        ("0 0 * * 1/2", [1, 3, 5, 8, 10, 12]),
        ("0 0 * * fri/1", [5, 6, 12, 13]),
        ("0 0 * jun-Aug/2 mon-fri/3", [1, 4, 8, 11]),
        ("+0 0, ,2-+9/+4 *-1 ?", [2, 6]),
        ("0 0 30 2 1,*", []),
        # A CronJob refuses these, and the first release did not.
        ("0 0 * * 7", [7, 14]),
        ("0 0 * * 5-7", [5, 6, 7, 12, 13, 14]),
        ("0 0 * * 2#2", [9]),
    ],
)
def test_a_schedule_is_due_on_the_days_of_a_cronjob(schedule, days):
    assert schedule_fault(schedule) is None
    start = int(at("2026-05-31T12:00"))
    assert started(spec(schedule), start, range(start, start + 15 * DAY, DAY)) == [f"{day:02}T00:00" for day in days]


@pytest.mark.parametrize(
    ("duration", "seconds"), [("1h", HOUR), ("1h30m", 5400), ("1.5h", 5400), ("+90s900ms", 90), (".5m", 30), ("0", 1)]
)
def test_an_interval_counts_from_the_creation(duration, seconds):
    assert schedule_fault(f"@every {duration}") is None
    assert decide(spec(f"@every {duration}"), NOON - 30).next == NOON - 30 + seconds


def test_an_interval_counts_from_the_last_run_and_of_missed_ones_the_latest_runs():
    planned = decide(spec("@every 1h"), NOON + 3 * HOUR + 100, last=NOON + 7)
    assert (planned.start, planned.next) == (NOON + 3 * HOUR + 7, NOON + 4 * HOUR + 7)


def test_a_minute_has_one_run_however_short_the_interval():
    times = started(spec("@every 7s"), NOON, range(int(NOON), int(NOON) + 180))
    assert times == ["01T12:00", "01T12:01", "01T12:02"]


@pytest.mark.parametrize("schedule", ["@every", "@every 1d", "@every 5", "@every 1h 30m", "@every 9999999h"])
def test_an_interval_that_a_cronjob_refuses_is_refused_with_an_example(schedule):
    assert "such as @every 1h30m" in schedule_fault(schedule)


def test_runs_that_a_command_started_do_not_move_the_schedule():
    runs = [
        made(NOON - DAY, RunPhase.SUCCEEDED, started_by=StartedBy.BACKFILL),
        made(NOON + 5, started_by=StartedBy.SUBMIT),
    ]
    assert decide(spec(), NOON - 10, runs=runs[:1]).start is None
    assert decide(spec(), NOON + 10, runs=runs).start == NOON
    assert decide(spec(concurrencyPolicy="Forbid"), NOON + 10, runs=runs).start is None


def test_replace_cancels_a_run_that_was_started_by_hand_and_no_backfilled_one():
    runs = [made(NOON - DAY, started_by=StartedBy.BACKFILL), made(NOON - 5, started_by=StartedBy.SUBMIT)]
    assert decide(spec(concurrencyPolicy="Replace"), NOON, runs=runs).cancel == runs[1:]


def test_a_time_that_was_backfilled_gets_no_second_run():
    present = decide(spec(), NOON + 10, runs=[made(NOON, started_by=StartedBy.BACKFILL)])
    pruned = plan(spec(), CronStatus(had_runs=[Period(first=NOON, last=NOON)]), NOON - 30, [], NOON + 10)
    assert [(each.start, each.last) for each in (present, pruned)] == [(None, NOON)] * 2


def test_a_backfilled_run_is_history_only_after_its_retention():
    run = made(NOON - DAY, RunPhase.FAILED, started_by=StartedBy.BACKFILL, kept_until=NOON)
    assert [surplus(spec(failedJobsHistoryLimit=0), [run], now) for now in (NOON - 1, NOON)] == [[], [run]]


@settings(deadline=None)
@given(st.lists(st.sets(st.integers(0, 30), max_size=8), max_size=5))
def test_the_record_has_exactly_the_times_that_had_a_run_in_as_few_periods_as_can_be(batches):
    record, hours = Periods([]), set().union(*batches)
    for batch in batches:
        record = Periods(with_times(spec(), record, [t for hour in batch if (t := NOON + hour * HOUR) not in record]))
    assert {hour for hour in range(-1, 32) if NOON + hour * HOUR in record} == hours
    assert len(record.periods) == sum(hour - 1 not in hours for hour in hours)


def test_a_full_record_forgets_its_oldest_gaps_and_no_run():
    times = [NOON + 2 * HOUR * index for index in range(MOST_PERIODS + 3)]
    record = Periods(with_times(spec(), Periods([]), times))
    assert (len(record.periods), all(each in record for each in times)) == (MOST_PERIODS, True)
    assert [time + HOUR in record for time in times[:5]] == [True, True, True, False, False]
