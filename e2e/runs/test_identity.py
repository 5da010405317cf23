"""A definition has one fingerprint; applying it again runs nothing, and a change does what `onChange` says."""

import re

import pytest

from e2e.harness import held, node, quota, run
from e2e.harness.steering import ask, catch_up, conditions, core, failing, skipped, tries, wait_cause


def saying(name, /, *dependencies, text, **fields):
    return node(name, *dependencies, script=f"echo {text} >$DAGRUN_RESULT", **fields)


def refusal(seen):
    accepted = seen.condition("Accepted")
    return accepted["reason"] if accepted["status"] == "False" else None


@pytest.mark.any_kubelet
def test_the_fingerprint_ignores_order_names_and_tuning_and_nothing_else(ns):
    a, b, c = node("a"), node("b"), node("c", "a", "b")
    tuned = {"timeout": "1h", "startTimeout": "1h", "retries": 3, "resources": {"requests": {"cpu": "10m"}}}
    same = {
        "base": ([a, b, c], {}),
        "reordered": ([node("c", "b", "a", "b"), b, a], {}),
        "templated": ([node("a", template="t"), b, c], {"templates": {"t": {"command": ["true"]}}}),
        "tuned": ([a | tuned, b | {"retryPolicy": {"delay": "9s"}}, c], {"maxParallel": 1, "timeout": "1h"}),
        "tidied": ([a, b, c], {"retention": "1h", "keepJobs": "Failed", "deleteAfter": "1h", "onChange": "Amend"}),
    }
    different = {
        "command": ([node("a", command=["false"]), b, c], {}),
        "edge": ([a, b, node("c", "a")], {}),
        "image": ([a, b, c], {"defaults": {"image": "busybox:1.37"}}),
        "params": ([a, b, c], {"params": {"day": 1}}),
        "policy": ([a, b, c], {"failurePolicy": "FailFast"}),
        "trigger": ([a, b, c | {"trigger": "Always"}], {}),
    }
    ns.apply(*(run(name, *nodes, suspend=True, **spec) for name, (nodes, spec) in (same | different).items()))
    prints = {name: ns.wait_run(name).status["fingerprint"] for name in same | different}
    assert re.fullmatch("sha256:[0-9a-f]{64}", prints["base"])
    assert {name for name in prints if prints[name] == prints["base"]} == set(same)
    assert len(set(prints.values())) == len(different) + 1


@pytest.mark.any_kubelet
@pytest.mark.core
def test_a_rejected_or_invalid_edit_leaves_the_run_on_its_accepted_definition(ns):
    accepted = run("r", held("a"), node("b", "a"))
    ns.apply(accepted)
    fingerprint = ns.wait_node("r", "a", "Running").status["fingerprint"]

    ns.apply(run("r", held("a"), node("b", "absent"), onChange="Amend"))
    invalid = ns.wait_run("r")
    assert (invalid.phase, refusal(invalid)) == ("Running", "InvalidDefinition")
    assert "absent" in invalid.condition("Accepted")["message"]

    ns.apply(run("r", held("a"), node("b", "a", script="exit 1"), node("c")))
    assert refusal(ns.wait_run("r")) == "DefinitionConflict"
    ns.release("r", "a")
    done = ns.succeeded("r")
    assert (done.status["fingerprint"], conditions(done)) == (fingerprint, {"Finished", "Stalled"})

    ns.apply(accepted)
    assert conditions(ns.succeeded("r")) == {"Accepted", "Finished", "Ready"}
    ns.apply(accepted, flags=["--server-side", "--force-conflicts"])
    catch_up(ns)
    assert tries(ns, "r") == {"a": [1], "b": [1]}


def test_tuning_reruns_nothing_and_applies_from_the_next_attempt(ns):
    ns.apply(run("r", node("done"), held("a", "done"), node("b", "done"), maxParallel=1))
    ns.wait_node("r", "a", "Running")
    tuned = {"retries": 1, "resources": {"requests": {"cpu": "11m"}}}
    ns.apply(run("r", node("done", **tuned), held("a", "done", **tuned), node("b", "done"), maxParallel=2))
    assert refusal(ns.wait_node("r", "b", "Succeeded")) is None

    ns.release("r", "a", exit_code=1, attempt=1)
    assert ns.wait_pod("r", "a", 2)["spec"]["containers"][0]["resources"]["requests"] == {"cpu": "11m"}
    ns.release("r", "a", attempt=2)
    ns.succeeded("r")
    assert tries(ns, "r") == {"done": [1], "a": [1, 2], "b": [1]}


def test_a_node_that_ran_out_of_memory_is_mended_by_a_higher_limit_and_a_retry(ns):
    def version(limit):
        command = ["dd", "if=/dev/zero", "of=/dev/null", "bs=64M", "count=1"]
        memory = {"requests": {"memory": "16Mi"}, "limits": {"memory": limit}}
        return run("r", node("a", command=command, resources=memory))

    ns.apply(version("32Mi"))
    assert ns.finished("r").node("a")["reason"] == "OOMKilled"
    ns.apply(version("128Mi"))
    tuned = ns.wait_run("r")
    assert (tuned.phase, refusal(tuned)) == ("Failed", None)
    assert ask(ns, "r", "Retry")[0] == "Accepted"
    assert ns.succeeded("r").node("a")["attempt"] == 2


@pytest.mark.any_kubelet
def test_a_shorter_timeout_does_not_stop_the_attempt_that_is_under_way(ns):
    ns.apply(run("r", held("a", timeout="1h")))
    ns.wait_node("r", "a", "Running")
    ns.apply(run("r", held("a", timeout="1ms")))
    ns.wait_run("r")
    catch_up(ns)
    assert ns.wait_run("r").phases == {"a": "Running"}
    ns.release("r", "a")
    ns.succeeded("r")


@pytest.mark.core
def test_an_amendment_runs_what_changed_what_reads_a_changed_param_and_what_follows(ns):
    def version(text, day, *more):
        reading = {"script": 'echo "$IN" >$DAGRUN_RESULT'}
        nodes = [
            saying("kept", text="kept-$DAGRUN_ATTEMPT", inputs={"IN": "params.fixed"}),
            saying("changed", "kept", text=text),
            node("follows", "changed", inputs={"IN": "nodes['kept'].result + ' ' + result"}, **reading),
            node("reads", inputs={"IN": "params.day"}, **reading),
        ]
        return run("r", *nodes, *more, params={"day": day, "fixed": 0}, onChange="Amend")

    ns.apply(version("old", "monday", skipped("removed")))
    first = ns.succeeded("r")
    ns.apply(version("new", "tuesday", node("added", "kept")))
    done = ns.succeeded("r")

    assert tries(ns, "r") == {"kept": [1], "changed": [1, 2], "follows": [1, 2], "reads": [1, 2], "added": [1]}
    assert [done.node(name)["result"] for name in ("follows", "reads")] == ["kept-1 new", "tuesday"]
    assert "removed" not in done.phases
    assert done.status["fingerprint"] != first.status["fingerprint"]
    (amended,) = done.events("RunAmended")
    assert set(amended["nodes"]) == {"changed", "follows", "reads", "added"}


@pytest.mark.any_kubelet
def test_an_amendment_waits_for_the_residents_that_it_changes_or_removes_and_for_no_other(ns):
    ns.apply(run("r", held("changed"), held("removed"), held("kept"), node("after", "changed"), onChange="Amend"))
    ns.wait_run("r", lambda seen: seen.status["counts"]["running"] == 3)
    ns.apply(run("r", node("changed"), held("kept"), node("after", "changed"), onChange="Amend"))
    assert ns.wait_run("r").status["counts"]["running"] == 3

    ns.release("r", "changed")
    ns.release("r", "removed")
    assert ns.wait_node("r", "after", "Succeeded").phases == {
        "changed": "Succeeded",
        "kept": "Running",
        "after": "Succeeded",
    }
    ns.release("r", "kept")
    ns.succeeded("r")
    assert tries(ns, "r") == {"changed": [1, 2], "removed": [1], "kept": [1], "after": [1]}
    assert ns.observer.order("r")[3:] == ["changed", "after"]


def test_a_restart_lets_the_execution_end_and_then_runs_the_whole_of_the_latest_definition(ns):
    def version(text):
        return run("r", held("a"), saying("b", "a", text=text), onChange="Restart")

    ns.apply(version("first"))
    ns.wait_node("r", "a", "Running")
    for text in ("second", "third"):
        ns.apply(version(text))
        assert "Ready" not in conditions(ns.wait_run("r"))
    ns.release("r", "a", attempt=1)
    ns.release("r", "a", attempt=2)

    assert ns.succeeded("r").node("b")["result"] == "third"
    attempts = ns.observer.attempts("r")
    assert [(each.node, each.number) for each in attempts] == [("a", 1), ("b", 1), ("a", 2), ("b", 2)]
    assert "first" in str(attempts[1].job["spec"])
    assert ns.observer.peak() == 1


@pytest.mark.any_kubelet
@pytest.mark.core
def test_a_key_makes_a_later_run_wait_for_the_first_and_take_over_its_outcome(ns):
    ns.apply(run("invalid", node("a", "absent"), key="k"))
    assert ns.finished("invalid").status["reason"] == "InvalidDefinition"
    ns.apply(run("first", held("a"), key="k"), run("during", held("a", retries=3), key="k"))
    ns.apply(run("other", node("a"), key="k"))

    waiting = ns.wait_run("during")
    assert (waiting.status["reusedFrom"], "Finished" in conditions(waiting)) == ("first", False)
    assert ask(ns, "during", "Send", "a", message="hello")[0] == "RunReused"
    other = ns.finished("other")
    assert (other.phase, other.status["reason"]) == ("Failed", "DefinitionConflict")
    assert "first" in other.status["message"]

    ns.release("first", "a", exit_code=4)
    failure = ns.finished("first").status["primaryFailure"]
    ns.apply(run("after", held("a"), key="k"))
    for name in ("during", "after"):
        done = ns.finished(name)
        assert (done.phase, done.status["reusedFrom"], done.status["primaryFailure"]) == ("Failed", "first", failure)
    assert ns.observer.order() == ["first/a"]


@pytest.mark.any_kubelet
def test_one_waiting_run_takes_over_the_key_of_a_run_that_is_deleted_unfinished(ns):
    ns.apply(quota(1, suspend=True), *(run(name, node("a"), key="k") for name in ("first", "second", "third")))
    assert [ns.wait_run(name).status["reusedFrom"] for name in ("second", "third")] == ["first", "first"]
    ns.kubectl("delete", "dagrun", "first")
    ns.wait_node("second", "a", "Queued")
    ns.apply(quota(1))
    assert [ns.succeeded(name).status.get("reusedFrom") for name in ("second", "third")] == [None, "second"]
    assert ns.observer.order() == ["second/a"]


def test_an_amendment_mends_a_failed_run(ns):
    ns.apply(run("r", node("a"), failing("b", "a"), node("c", "b"), onChange="Amend"))
    assert ns.finished("r").phase == "Failed"
    ns.apply(run("r", node("a"), node("b", "a"), node("c", "b"), onChange="Amend"))
    assert "primaryFailure" not in ns.succeeded("r").status
    assert tries(ns, "r") == {"a": [1], "b": [1, 2], "c": [1]}


@pytest.mark.core
def test_a_misspelt_claim_that_is_corrected_before_any_job_exists_is_accepted(ns, launched):
    spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "10Mi"}}}
    ns.apply(core("PersistentVolumeClaim", "data", spec=spec), run("r", node("a"), workspace={"claimName": "dtaa"}))
    wait_cause(ns, "r", "a", "dtaa is missing")
    ns.apply(run("r", node("a"), workspace={"claimName": "data"}))
    assert ns.wait_run("r").condition("Accepted")["status"] == "True"
    ns.succeeded("r")
    assert tries(ns, "r") == {"a": [1]}


def test_a_key_that_is_edited_after_the_first_job_is_refused_or_moved_as_on_change_says(ns):
    ns.apply(run("fixed", node("a"), key="one"), run("moving", node("a"), key="two", onChange="Amend"))
    for name in ("fixed", "moving"):
        ns.succeeded(name)
        ns.patch("dagrun", name, key=f"{name}-new")
    refused = ns.wait_run("fixed").condition("Accepted")
    assert (refused["reason"], "key" in refused["message"]) == ("DefinitionConflict", True)
    assert ns.wait_run("moving").condition("Accepted")["status"] == "True"
    ns.apply(run("new", node("a"), key="moving-new"), run("old", node("a"), key="two"))
    assert [ns.succeeded(name).status.get("reusedFrom") for name in ("new", "old")] == ["moving", None]
    assert tries(ns, "moving") == {"a": [1]}
