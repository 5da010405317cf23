"""A wait or a failure names its real cause, and what to do about it."""

import pytest

from e2e.harness import IMAGE, held, node, run
from e2e.harness.policies import wait_event
from e2e.harness.steering import ask, failing, outcomes, wait_cause


def beside(field, script, **fields):
    container = {"name": "proxy", "image": IMAGE, "command": ["sh", "-c", script], **fields}
    return {"podTemplate": {"spec": {field: [container]}}}


def test_a_sidecar_that_keeps_the_node_from_starting_is_named_with_its_exit_code_and_its_log(ns):
    probe = {"startupProbe": {"exec": {"command": ["false"]}, "periodSeconds": 1, "failureThreshold": 600}}
    crashing = beside("initContainers", "echo no upstream; exit 7", restartPolicy="Always", **probe)
    unready = beside("initContainers", "trap exit TERM; sleep 600 & wait", restartPolicy="Always", **probe)
    ns.apply(run("r", node("crashing", startTimeout="20s", **crashing), node("unready", **unready)))
    wait_cause(ns, "r", "unready", "proxy")
    assert "proxy" in wait_cause(ns, "r", "crashing", "exit code 7").node("crashing")["message"]
    failed = wait_cause(ns, "r", "crashing", "no upstream").node("crashing")
    assert failed["reason"] == "StartTimeout"
    assert "sidecar proxy" in failed["message"]


@pytest.mark.core
def test_whichever_container_fails_is_named(ns):
    missing = beside("initContainers", "")
    missing["podTemplate"]["spec"]["initContainers"][0]["command"] = ["/absent"]
    ns.apply(run("r", node("init", **missing), held("side", **beside("containers", "exit 9"))))
    assert "init container proxy" in ns.wait_node("r", "init", "Failed").node("init")["message"]
    assert "proxy" in wait_cause(ns, "r", "side", "exit code 9").node("side")["message"]
    ns.release("r", "side", exit_code=1)
    first_line = ns.finished("r").node("side")["message"].splitlines()[0]
    assert first_line.startswith("exit code 1")
    assert "proxy" in first_line


def test_an_oom_kill_names_the_limit_and_a_failures_lines_lose_their_colour_codes(ns):
    hungry = node("hungry", command=["tail", "/dev/zero"], resources={"limits": {"memory": "32Mi"}})
    ns.apply(run("r", hungry, node("loud", script=r"printf '\033[31mERROR\033[0m: 10%%\r90%% done\r\n'; exit 1")))
    assert "32Mi" in ns.finished("r").node("hungry")["message"]
    assert wait_cause(ns, "r", "loud", "done").node("loud")["message"] == "exit code 1\n90% done"


def test_a_user_that_cannot_write_to_a_cloud_disk_is_told_of_fs_group_and_then_can(ns, disk):
    def writing(name, **more):
        context = {"spec": {"securityContext": {"runAsUser": 1000, **more}}}
        body = node("a", script="touch /workspace/file", podTemplate=context)
        return run(name, body, workspace={"size": "10Mi", "storageClassName": disk})

    ns.apply(writing("plain"), writing("advised", fsGroup=1000))
    assert "securityContext.fsGroup" in wait_cause(ns, "plain", "a", "Permission denied").node("a")["message"]
    ns.succeeded("advised")


def test_a_retry_that_would_run_nothing_is_refused_and_one_that_must_wait_says_so(ns):
    ns.apply(run("r", held("a"), node("z", "a")), run("paused", failing("a", times=1)))
    ns.wait_node("r", "a", "Running")
    ns.patch("dagrun", "r", cancel=True)
    ns.finished("r")
    ns.patch("dagrun", "r", cancel=False)
    verdict, answering = ask(ns, "r", "Retry", "z")
    assert (verdict, outcomes(answering)["z"]) == ("NodeNotRetryable", "Cancelled/Cancelled")
    assert "a, which was cancelled" in answering.status["requests"][0]["message"]

    ns.finished("paused")
    ns.patch("dagrun", "paused", suspend=True)
    assert "when the run is resumed" in ask(ns, "paused", "Retry")[1].status["requests"][0]["message"]


@pytest.mark.core
def test_a_definitions_warning_is_an_event_of_the_run(ns):
    ns.apply(run("r", node("a", script="#!/usr/bin/env python3\ntrue")))
    assert "interpreter" in wait_event(ns, "DefinitionWarning")
    ns.succeeded("r")
