import asyncio
from contextlib import suppress

import pytest

from dagrun.api.base import format_time
from dagrun.controller.cron.reconciler import Schedule
from dagrun.controller.runs.services import Leadership
from dagrun.kube.api import ApiError
from dagrun.kube.cron import CronDocument
from dagrun.kube.kinds import CRON, RUN
from tests.controller.objects import Objects

START = 1_800_000_000
PATH = CRON.path("ns", "c")


def cron(name="c"):
    template = {"spec": {"nodes": [{"name": "a", "image": "i"}]}}
    spec = {"schedule": "* * * * *", "successfulJobsHistoryLimit": 0, "runTemplate": template}
    identity = {"uid": "cron", "generation": 1, "resourceVersion": "1", "creationTimestamp": format_time(START)}
    return {"metadata": {"namespace": "ns", "name": name, **identity}, "spec": spec}


@pytest.mark.parametrize("failing_write", range(2, 14))
def test_each_time_gets_one_run_whichever_write_a_leader_dies_at_even_with_no_history(failing_write):
    api, created = Objects(), []
    api.add(PATH, cron())
    api.failing_write = failing_write
    for now in range(START + 60, START + 240, 10):
        document = CronDocument.of(api.by_path[PATH])
        with suppress(ApiError):
            asyncio.run(Schedule(Leadership(api, "leader", lambda now=now: now), document).tend(document))
        for path, run in api.by_path.items():
            if path.startswith(RUN.path("ns")) and "status" not in run:
                created.append(run["spec"]["params"]["scheduledTime"])
                run["status"] = {"phase": "Succeeded", "observedGeneration": 1, "finishedAt": format_time(now)}
    assert created == [format_time(START + seconds) for seconds in (60, 120, 180)]
    assert list(api.by_path) == [PATH]
    assert api.by_path[PATH]["status"]["lastScheduleTime"] == created[-1]


def tend(api, now):
    document = CronDocument.of(api.by_path[PATH])
    with suppress(ApiError):
        asyncio.run(Schedule(Leadership(api, "leader", lambda: now), document).tend(document))
    return api.by_path[PATH]["status"]


class Failing(Objects):
    """Answers one method on DagRuns with an error."""

    method = error = None

    async def request(self, method, path, **options):
        if method == self.method and path == RUN.path("ns"):
            raise self.error
        return await super().request(method, path, **options)


@pytest.mark.parametrize(
    ("method", "error"),
    [
        ("POST", ApiError(0, "NoAnswer", "timed out")),
        ("POST", ApiError(500, "InternalError", "failed calling webhook")),
        ("POST", ApiError(429, "TooManyRequests", "too many requests")),
        ("POST", ApiError(404, "NotFound", "no such resource")),
        ("GET", ApiError(403, "Forbidden", "cannot list")),
        ("GET", ApiError(504, "Timeout", "took too long")),
    ],
)
def test_a_schedule_shows_whatever_keeps_it_from_creating_a_run_until_it_can(method, error):
    api = Failing()
    api.add(PATH, cron())
    tend(api, START)
    api.method, api.error = method, error
    ready = tend(api, START + 60)["conditions"][0]
    assert (ready["status"], error.message in ready["message"]) == ("False", True)
    api.method = None
    status = tend(api, START + 61)
    assert (status["conditions"][0]["status"], len(status["active"])) == ("True", 1)


def test_a_missed_deadline_does_not_hide_why_the_run_was_not_created():
    api, document = Failing(), cron()
    document["spec"]["startingDeadlineSeconds"] = 5
    api.add(PATH, document)
    api.method, api.error = "POST", ApiError(403, "Forbidden", "exceeded quota")
    messages = [tend(api, START + seconds)["conditions"][0]["message"] for seconds in (60, 70, 80)]
    assert messages[1] == messages[2] == f"{messages[0]}; it then missed startingDeadlineSeconds"


def test_an_interval_keeps_its_second_when_a_leader_dies_before_it_stores_the_run():
    api, document = Objects(), cron()
    document["spec"]["schedule"] = "@every 90s"
    api.add(PATH, document)
    tend(api, START + 90)
    del api.by_path[PATH]["status"]
    assert tend(api, START + 100)["nextScheduleTime"] == format_time(START + 180)


def test_the_runs_of_schedules_with_long_names_fit_a_label_and_stay_apart():
    names = {CronDocument.of(cron("a" * 40 + ".b" * 100 + last)).run_name(START) for last in "xy"}
    assert len(names) == 2
    assert all(len(name) <= 63 and ".-" not in name for name in names)
