"""Runs of a schedule that a command starts."""

import pytest

from e2e.harness import held, node
from e2e.harness.schedules import answered, cron, miss_a_time, ready

pytestmark = pytest.mark.any_kubelet


def times(ns):
    return sorted(each["spec"]["params"]["scheduledTime"] for each in ns.get("dagruns")["items"])


@pytest.mark.core
def test_each_missed_time_gets_one_run_also_when_the_runs_are_gone(ns):
    ns.apply(cron("c", node("a"), schedule="0 2 * * *", timeZone="Europe/Paris", successfulJobsHistoryLimit=1))
    ns.dagrun("backfill", "c", "--from=2025-01-02", "--to=2025-01-02", "--wait")
    said = ns.dagrun("backfill", "c", "--from=2025-01-01", "--to=2025-01-04", "--parallel=1", "--wait").stdout
    assert said.startswith("c has missed 3 of 4 scheduled times, 1 at a time\n")
    assert (times(ns), ns.observer.peak()) == ([f"2025-01-0{day}T01:00:00Z" for day in range(1, 5)], 1)

    status = answered(ns, "c", lambda status: status["hadRuns"][0]["last"] == "2025-01-04T01:00:00Z")
    assert (len(status["hadRuns"]), "lastScheduleTime" in status) == (1, False)
    ns.kubectl("delete", "dagruns", "--all")
    ns.dagrun("backfill", "c", "--from=2025-01-01", "--to=2025-01-05T02:00")
    assert times(ns) == ["2025-01-05T01:00:00Z"]


def test_backfilled_runs_do_not_replace_each_other_and_a_second_call_has_the_same_outcome(ns):
    schedule = cron("c", node("a", condition="1 / 0 > 0"), schedule="@daily", suspend=True)
    schedule["spec"]["runTemplate"]["spec"]["lock"] = {"name": "x", "policy": "Replace"}
    ns.apply(schedule)
    first, again = (ns.dagrun("backfill", "c", "--from=3d", "--wait", check=False) for _ in range(2))
    assert first.stdout.startswith("c has missed 3 of 3 scheduled times, 1 at a time\n")
    assert (first.returncode, again.returncode) == (1, 1)
    assert [each["status"]["phase"] for each in ns.get("dagruns")["items"]] == ["Failed"] * 3


@pytest.mark.parametrize(
    ("schedule", "span", "words"),
    [
        ("* * * * *", ["--from=2020-01-01"], "at most 1,000 missed times"),
        ("@every 1h", ["--from=2020-01-01"], "has no times to miss"),
        ("@daily", ["--from=2025-02-01", "--to=2025-01-01"], "is after"),
        ("@daily", ["--from=yesterday"], "is no time"),
    ],
)
def test_a_backfill_that_cannot_be_meant_creates_nothing(ns, schedule, span, words):
    ns.apply(cron("c", node("a"), schedule=schedule, suspend=True))
    refused = ns.dagrun("backfill", "c", *span, check=False)
    assert (refused.returncode, words in refused.stderr, times(ns)) == (2, True, [])


def test_a_run_that_is_started_by_hand_counts_under_the_concurrency_policy(ns):
    ns.apply(cron("c", held("a"), concurrencyPolicy="Forbid", suspend=True))
    first = ns.dagrun("submit", "--from", "cron/c", "-o", "name").stdout.strip()
    assert "use --from cron/c" in ns.dagrun("submit", "--from", "c", check=False).stderr
    refused = ns.dagrun("submit", "--from", "cron/c", check=False)
    assert (refused.returncode, f"Forbid, and {first} has not ended" in refused.stderr) == (1, True)
    miss_a_time(ns, "c")
    assert f"waits for {first} to end" in ready(answered(ns, "c"))["message"]
    ns.release(first, "a")
    [regular] = answered(ns, "c", lambda status: first not in status["active"])["active"]

    ns.patch("crondagrun", "c", concurrencyPolicy="Replace")
    ns.dagrun("submit", "--from", "cron/c", "--name", "again", "-p", "scheduledTime=2001-01-01T00:00:00Z")
    assert ns.finished(regular).phase == "Cancelled"
    answered(ns, "c", lambda status: status["active"] == ["again"])
    assert times(ns)[0] == "2001-01-01T00:00:00Z"
