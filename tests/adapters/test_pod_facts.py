import pytest

from dagrun.adapters.actions import as_shown
from dagrun.adapters.pod_facts import pod_fact, untold_exit_code
from dagrun.api.names import job_name

JOB = job_name("run", "uid", "a", 1)
EARLIER, EXIT, LATER = (f"2030-01-01T00:00:{second}Z" for second in (10, 20, 30))
RUNNING = {"running": {"startedAt": EARLIER}}


def exited(code, **fields):
    return {"terminated": {"exitCode": code, "startedAt": EARLIER, "finishedAt": EXIT, **fields}}


def pod(main, *, others=None, metadata=None, status=None, owner=JOB):
    states = {"main": main, **(others or {})}
    return {
        "metadata": {
            "name": f"{JOB}-abcde",
            "uid": "pod",
            "creationTimestamp": EARLIER,
            "labels": {"dagrun.dev/run-uid": "uid", "dagrun.dev/attempt": "1"},
            "annotations": {"dagrun.dev/node": "a", "dagrun.dev/sidecars": "declared"}
            if "declared" in states
            else {"dagrun.dev/node": "a"},
            "ownerReferences": [{"kind": "Job", "name": owner, "uid": "job", "controller": True}] if owner else [],
            **(metadata or {}),
        },
        "spec": {"nodeName": "machine", "containers": [{"name": name} for name in states]},
        "status": {
            "phase": "Running",
            "containerStatuses": [{"name": name, "state": state} for name, state in states.items()],
            **(status or {}),
        },
    }


def test_an_attempt_ends_at_its_containers_exit_whatever_the_pods_phase():
    fact = pod_fact(pod(exited(0, message="42")))
    assert (fact.live, fact.ending.reason, fact.ending.result) == (False, None, "42")


@pytest.mark.parametrize("owner", [None, "someone-elses-job"])
def test_labels_alone_make_no_pod_an_attempts(owner):
    assert pod_fact(pod(exited(0), owner=owner)) is None


@pytest.mark.parametrize(("deleted_at", "reason"), [(EARLIER, "Disrupted"), (LATER, None)])
def test_a_deletion_disrupts_only_work_that_had_not_ended(deleted_at, reason):
    assert pod_fact(pod(exited(0), metadata={"deletionTimestamp": deleted_at})).ending.reason == reason


@pytest.mark.parametrize(
    ("main", "status", "reason"),
    [
        (exited(1), {}, "Error"),
        (exited(137, reason="OOMKilled"), {}, "OOMKilled"),
        (exited(137), {"phase": "Failed", "reason": "Evicted"}, "Disrupted"),
        (exited(137, reason="ContainerStatusUnknown"), {"phase": "Failed"}, "Disrupted"),
        ({"waiting": {}}, {"phase": "Failed", "reason": "OutOfcpu"}, "Disrupted"),
        ({"waiting": {"reason": "InvalidImageName"}}, {}, "StartFailed"),
    ],
)
def test_each_way_to_fail_has_its_reason(main, status, reason):
    assert pod_fact(pod(main, status=status)).ending.reason == reason


@pytest.mark.parametrize(("containers", "limit"), [(1, 4096), (3, 4096), (4, 3072)])
def test_a_result_that_the_kubelet_may_have_cut_is_too_large(containers, limit):
    others = {f"c{index}": exited(0) for index in range(containers - 1)}
    reasons = [pod_fact(pod(exited(0, message="x" * size), others=others)).ending.reason for size in (limit - 1, limit)]
    assert reasons == [None, "ResultTooLarge"]


@pytest.mark.parametrize(("name", "awaited"), [("declared", True), ("injected", False)])
def test_only_a_declared_sidecar_holds_the_node_open_but_each_holds_the_slot(name, awaited):
    fact = pod_fact(pod(exited(0), others={name: RUNNING}))
    assert (fact.sidecars_run, fact.live, fact.outlives) == (awaited, True, True)


def with_sidecar(state, **status):
    waiting = pod({"waiting": {"reason": "PodInitializing"}})
    waiting["spec"]["initContainers"] = [{"name": "proxy", "restartPolicy": "Always", "startupProbe": {}}]
    waiting["status"] |= {"phase": "Pending", "initContainerStatuses": [{"name": "proxy", "state": state, **status}]}
    return pod_fact(waiting)


@pytest.mark.parametrize(
    "state",
    [exited(7), RUNNING, {"waiting": {"reason": "CrashLoopBackOff"}}, {"waiting": {"reason": "PodInitializing"}}],
)
def test_a_sidecar_that_crash_loops_reads_the_same_at_every_point_of_its_loop(state):
    fact = with_sidecar(state, lastState=exited(7))
    assert (fact.note, fact.troubled) == ("sidecar proxy: exit code 7 (it keeps restarting)", "proxy")
    assert (fact.live, fact.has_logs, fact.ending) == (True, True, None)


def test_a_sidecar_that_cannot_be_pulled_or_is_not_up_is_named_and_one_that_has_recovered_is_not():
    assert with_sidecar({"waiting": {"reason": "ErrImagePull"}}).note == "sidecar proxy: ErrImagePull"
    assert with_sidecar(RUNNING).note == "sidecar proxy: it has not passed its startup probe"
    assert with_sidecar(RUNNING, lastState=exited(7), started=True).note is None


def test_a_failure_names_the_sidecar_that_failed_before_it_and_not_one_that_was_stopped_after():
    others = {"early": exited(9, finishedAt=EARLIER), "late": exited(143, finishedAt=LATER)}
    assert pod_fact(pod(exited(1), others=others)).ending.message == "exit code 1; sidecar early: exit code 9"


def test_an_oom_kill_names_the_limit_or_its_absence():
    killed = pod(exited(137, reason="OOMKilled"))
    assert "it has no limit" in pod_fact(killed).ending.message
    killed["spec"]["containers"][0]["resources"] = {"limits": {"memory": "32Mi"}}
    assert "at its limit of 32Mi" in pod_fact(killed).ending.message


@pytest.mark.parametrize(
    ("log", "shown"),
    [
        ("\x1b[1;31mERROR\x1b[0m\x1b(B done\n", "ERROR done"),
        ("\x1b]8;;http://example.com\x1b\\link\x1b]8;;\x07", "link"),
        ("10%\r\x1b[2K99%\r\nnext\r\n", "99%\nnext"),
        ("bell\x07 \x1b", "bell   "),
    ],
)
def test_a_failures_last_lines_are_what_a_terminal_would_show(log, shown):
    assert as_shown(log) == shown


def collecting(main, collector, **more):
    annotations = {"dagrun.dev/node": "a", "dagrun.dev/report": "dagrun-collect"}
    return pod(main, others={"dagrun-collect": collector}, metadata={"annotations": annotations} | more)


def test_an_attempt_with_a_collector_ends_when_that_has():
    fact = pod_fact(collecting(exited(3), RUNNING))
    assert (fact.live, fact.ending, untold_exit_code(collecting(exited(3), RUNNING))) == (True, None, 3)
    ending = pod_fact(collecting(exited(0), exited(0, message="dagrun-report:x"))).ending
    assert (ending.reason, ending.report.line) == (None, "dagrun-report:x")


@pytest.mark.parametrize(
    ("main", "collector", "more", "reason"),
    [
        (0, exited(137, reason="OOMKilled"), {}, "TransferFailed"),
        (0, exited(0), {}, "TransferFailed"),
        (2, exited(137), {}, "Error"),
        (0, exited(143, finishedAt=LATER), {"deletionTimestamp": LATER}, "Disrupted"),
    ],
)
def test_no_node_succeeds_whose_collector_left_no_report(main, collector, more, reason):
    assert pod_fact(collecting(exited(main), collector, **more)).ending.reason == reason
