"""CronDagRun on a real cluster. tests/controller/test_cron*.py have the clock changes and the crashes."""

import json
import time
from datetime import UTC, datetime

import pytest

from dagrun.api.base import format_time
from dagrun.definition.rules.schedule import schedule_fault
from e2e.harness import IMAGE, held, node
from e2e.harness.schedules import answered, cron, miss_a_time, ready


def names(namespace):
    return [each["metadata"]["name"] for each in namespace.get("dagruns")["items"]]


def test_a_run_starts_at_its_minute_once_across_a_restart_and_knows_its_time(bare_ns, operators):
    first = operators.start(bare_ns)
    told = node("a", script='echo "$AT"', inputs={"AT": "params.scheduledTime"})
    document = cron("c", told, schedule="* * * * *", timeZone="Asia/Kolkata", successfulJobsHistoryLimit=50)
    document["metadata"]["labels"] = {"app.kubernetes.io/instance": "gitops"}
    document["spec"]["runTemplate"]["metadata"] = {"labels": {"team": "data"}}
    bare_ns.apply(document)
    made = bare_ns.wait_all("dagruns", lambda runs: runs[0])
    first.terminate()
    operators.start(bare_ns)
    name, at = made["metadata"]["name"], made["spec"]["params"]["scheduledTime"]
    bare_ns.succeeded(name)
    assert bare_ns.logs(name, "a") == f"{at}\n"
    assert made["metadata"]["creationTimestamp"] >= at
    assert made["metadata"]["labels"].keys() == {"team", "dagrun.dev/cron", "dagrun.dev/cron-uid"}
    status = answered(bare_ns, "c", lambda status: status["lastSuccessfulTime"])
    assert at <= status["lastScheduleTime"] < status["nextScheduleTime"]
    times = [each["spec"]["params"]["scheduledTime"] for each in bare_ns.get("dagruns")["items"]]
    assert times.count(at) == 1
    bare_ns.kubectl("delete", "crondagrun", "c")
    bare_ns.wait_gone("dagruns", name)


@pytest.mark.core
def test_of_missed_times_the_latest_runs_and_pruning_does_not_bring_it_back(ns):
    ns.watch("dagruns")
    ns.apply(cron("c", node("a"), suspend=True, successfulJobsHistoryLimit=0))
    assert ready(answered(ns, "c"))["reason"] == "Suspended"
    miss_a_time(ns, "c")
    status = answered(ns, "c", lambda status: status["lastSuccessfulTime"])
    assert status["lastScheduleTime"] == f"{datetime.now(UTC).year}-01-01T00:00:00Z"
    ns.wait_all("dagruns", lambda runs: not runs, "the run to be pruned")
    ns.patch("crondagrun", "c", failedJobsHistoryLimit=5)
    assert "active" not in answered(ns, "c")
    assert len({change.item["metadata"]["uid"] for change in ns.watch("dagruns").changes}) == 1


@pytest.mark.core
def test_forbid_holds_a_run_back_and_replace_cancels_the_live_one(ns):
    # Each step to the west makes another New Year due, an hour later.
    ns.apply(
        cron("c", held("a"), schedule="0 0 1 1 *", timeZone="Etc/GMT-14", concurrencyPolicy="Forbid", suspend=True)
    )
    miss_a_time(ns, "c")
    [first] = answered(ns, "c", lambda status: status["active"])["active"]
    ns.patch("crondagrun", "c", timeZone="Etc/GMT-13")
    assert f"waits for {first} to end" in ready(answered(ns, "c"))["message"]
    assert names(ns) == [first]
    ns.release(first, "a")
    [second] = answered(ns, "c", lambda status: first not in status["active"])["active"]
    ns.wait_node(second, "a", "Running")
    ns.patch("crondagrun", "c", timeZone="Etc/GMT-12", concurrencyPolicy="Replace")
    assert ns.finished(second).phase == "Cancelled"
    assert len(answered(ns, "c", lambda status: second not in status["active"])["active"]) == 1


@pytest.mark.core
def test_an_invalid_schedule_is_stalled_with_the_cause_until_it_is_corrected(ns):
    ns.apply(cron("c", node("a"), schedule="61 * * * *"))
    verdict = ready(answered(ns, "c"))
    assert (verdict["status"], verdict["reason"]) == ("False", "InvalidDefinition")
    assert "spec.schedule" in verdict["message"]
    ns.patch("crondagrun", "c", schedule="@yearly")
    assert ready(answered(ns, "c"))["status"] == "True"


def test_a_run_that_the_cluster_refuses_shows_the_servers_words(ns):
    document = cron("c", node("a"), suspend=True)
    document["spec"]["runTemplate"]["metadata"] = {"labels": {"team": "not a label"}}
    ns.apply(document)
    miss_a_time(ns, "c")
    verdict = ready(answered(ns, "c"))
    assert verdict["reason"] == "RunRefused"
    assert "metadata.labels" in verdict["message"]
    ns.patch("crondagrun", "c", runTemplate={"metadata": None})
    assert answered(ns, "c")["lastScheduleTime"] > "2020-01-01T00:00:00Z"


def cron_job(name, schedule):
    pod = {"restartPolicy": "Never", "containers": [{"name": "main", "image": IMAGE, "command": ["true"]}]}
    spec = {"schedule": schedule, "jobTemplate": {"spec": {"template": {"spec": pod}}}}
    return {"apiVersion": "batch/v1", "kind": "CronJob", "metadata": {"name": name}, "spec": spec}


@pytest.mark.any_kubelet
def test_a_schedule_is_valid_where_a_cronjobs_is(bare_ns):
    terms = "* ? */2 ?/3 */1 */0 */99 *-3 1 +1 01 -1 0 6 7 31 60 1/2 1-3 3-1 1-5/2 1-2-3 1/2/3 1,2 1,,2, 1- / 1.5"
    terms += " 1,* mon Sun/2 MON-fri fri-sun monday jan feb-DEC/3 L 1#2 15W H"
    schedules = [" ".join(["*"] * place + [term] + ["*"] * (4 - place)) for place in range(5) for term in terms.split()]
    durations = ["1h", "1h30m", "1.5h", ".5m", "1.s", "10ms", "1\N{MICRO SIGN}s", "0", "-1h", "+1h", "1d", "5", "h", ""]
    schedules += [f"@every {each}" for each in [*durations, " 1h", "1H", "2562047h", "2562048h"]]
    schedules += ["@annually", "@midnight", "@Daily", "@reboot", "* * * *", "* * * * * *", "TZ=UTC 0 0 * * *"]
    schedules += ["0 0 30 2 */2", "0 0 30 2 *"]
    jobs = {"apiVersion": "v1", "kind": "List", "items": [cron_job(f"s{n}", each) for n, each in enumerate(schedules)]}
    created = bare_ns.kubectl("create", "--dry-run=server", "--filename=-", input=json.dumps(jobs), check=False).stdout
    theirs = {each for n, each in enumerate(schedules) if f"/s{n} created" in created}
    ours = {each for each in schedules if schedule_fault(each) is None}
    assert theirs - ours == {"0 0 30 2 *"}
    assert ours - theirs == {"* * * * 7", "* * L * *", "* * * * 1#2"}


def test_the_latest_missed_time_is_the_one_that_a_cronjob_runs(ns):
    schedules = ["0 0 */2 * 1", "0 0 */9 * */3", "0 0 * * 1/2", "0 0 * * fri/2", "0 0 5,* * 2", "@every 100h7s"]
    for number, schedule in enumerate(schedules):
        job = cron_job(f"s{number}", schedule)
        job["spec"] |= {"suspend": True, "timeZone": "UTC"}
        job["spec"]["jobTemplate"]["spec"]["suspend"] = True
        ours = cron(f"s{number}", node("a"), schedule=schedule, suspend=True)
        ours["spec"]["runTemplate"]["spec"]["suspend"] = True
        ns.apply(job, ours)
        name, last = f"s{number}", time.time() // 1 - 9 * 86400
        miss_a_time(ns, name, "crondagrun", format_time(last))
        [active] = answered(ns, name, lambda status: status["active"])["active"]
        # A CronJob finds the latest time by a guess, which on some days fails if it has missed several. So it starts
        # just before our time, and must agree that this is one and that none follows.
        last = last if schedule.startswith("@every") else 60 * (int(active.rpartition("-")[2]) - 1)
        miss_a_time(ns, name, "cronjob", format_time(last))
        ns.wait_all("jobs", lambda jobs, count=number + 1: len(jobs) == count, "the CronJob's Job")
        assert active in [job["metadata"]["name"] for job in ns.get("jobs")["items"]], schedule
