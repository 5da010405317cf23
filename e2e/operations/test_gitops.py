"""What Argo CD and Flux need: health that reads rightly in every phase, and applies that change nothing."""

import json

import pytest

from e2e.harness import held, manifest, node, quota, run
from e2e.harness.gitops_health import argo_cd, kstatus
from e2e.harness.schedules import cron

IN_PROGRESS, HEALTHY, FAILED = ("InProgress", "Progressing"), ("Current", "Healthy"), ("Failed", "Degraded")


def health(resource):
    return kstatus(resource), argo_cd(dict(resource))


def answered(namespace, plural, name):
    return namespace.wait(
        plural, name, lambda seen: seen["status"]["observedGeneration"] == seen["metadata"]["generation"]
    )


@pytest.mark.any_kubelet
def test_what_no_operator_has_seen_reads_as_in_progress(bare_ns):
    bare_ns.apply(run("r", node("a")), quota(1), cron("c", node("a")))
    assert [health(each) for each in bare_ns.get("dagruns,dagquotas,crondagruns")["items"]] == [IN_PROGRESS] * 3


@pytest.mark.core
def test_a_run_reads_rightly_in_every_phase_and_never_healthy_before_it_has_succeeded(ns):
    history = ns.watch("dagruns")
    ns.apply(manifest("DagRun", "r", **{"from": "t"}))
    assert health(ns.wait_run("r", lambda seen: seen.phase == "Pending")) == IN_PROGRESS
    ns.apply(manifest("DagTemplate", "t", **run("t", held("a"), node("b", "a"))["spec"]))
    assert health(ns.wait_node("r", "a", "Running")) == IN_PROGRESS
    ns.patch("dagrun", "r", suspend=True)
    assert health(ns.wait_run("r", lambda seen: seen.phase == "Suspended")) == ("InProgress", "Suspended")
    ns.patch("dagrun", "r", suspend=False)
    ns.release("r", "a", exit_code=1)
    assert health(ns.finished("r")) == FAILED
    ns.dagrun("retry", "r")
    assert health(ns.wait_run("r")) == IN_PROGRESS
    ns.release("r", "a", attempt=2)
    assert health(ns.succeeded("r")) == HEALTHY
    for change in history.changes:
        assert (health(change.item) == HEALTHY) == (change.item["status"].get("phase") == "Succeeded")
    ns.patch("dagrun", "r", nodes=[node("other")])
    assert health(ns.wait_run("r")) == FAILED
    ns.patch("dagrun", "r", nodes=None)
    assert health(ns.wait_run("r")) == HEALTHY


def test_kubectl_wait_returns_on_every_ending_and_those_but_success_read_as_failed(ns):
    ns.apply(
        run("fails", node("a", script="exit 1")), run("invalid", node("a", "a")), run("off", node("a"), cancel=True)
    )
    ns.kubectl("wait", "dagruns", "--all", "--for=condition=Finished", "--timeout=100s")
    assert [health(each) for each in ns.get("dagruns")["items"]] == [FAILED] * 3


@pytest.mark.any_kubelet
def test_quotas_and_schedules_are_healthy_unless_they_are_invalid(ns):
    ns.apply(quota(1, name="good"), manifest("DagQuota", "bad", hard={"node": 1}))
    ns.apply(cron("good", node("a")), cron("bad", node("a", "a")))
    for plural in ("dagquotas", "crondagruns"):
        assert [health(answered(ns, plural, name)) for name in ("good", "bad")] == [HEALTHY, FAILED]


@pytest.mark.parametrize("flags", [[], ["--server-side"]], ids=["client-side", "server-side"])
def test_applying_again_after_a_retry_and_the_clean_up_shows_no_drift_and_runs_nothing(ns, flags):
    document = run("r", node("a", script='[ "$DAGRUN_ATTEMPT" = 2 ]'), node("b", "a"))
    ns.apply(document, flags=flags)
    ns.finished("r")
    ns.dagrun("retry", "r")
    ns.succeeded("r")
    document["spec"]["retention"] = "1s"
    ns.apply(document, flags=flags)
    ns.wait_all("jobs", lambda jobs: not jobs, "the clean-up")
    before = ns.wait_run("r", lambda seen: seen.status["state"]["expired"])
    ns.kubectl("diff", *flags, "--filename=-", input=json.dumps(document))
    ns.apply(document, flags=flags)
    ns.apply(run("later", node("a")))
    ns.succeeded("later")
    assert ns.get("dagrun", "r")["metadata"]["resourceVersion"] == before["metadata"]["resourceVersion"]
    assert len(ns.observer.attempts("r", "a")) == 2
    assert len(ns.observer.attempts("r", "b")) == 1


def test_a_manifest_that_was_exported_with_a_status_applies_without_conflict(ns):
    document = run("r", node("a"))
    ns.apply(document, flags=["--server-side"])
    ended = ns.succeeded("r")
    ns.apply(document | {"status": {"phase": "Running"}}, flags=["--server-side"])
    assert ns.get("dagrun", "r")["status"] == ended.status


@pytest.mark.core
def test_nothing_that_a_run_makes_inherits_its_tracking_labels(ns):
    tracking = {"app.kubernetes.io/instance": "shop", "kustomize.toolkit.fluxcd.io/name": "shop"}
    document = run("r", node("a"))
    document["metadata"] |= {"labels": tracking, "annotations": {"argocd.argoproj.io/tracking-id": "shop:x"}}
    ns.apply(document)
    ns.succeeded("r")
    made = ns.get("jobs,pods,controllerrevisions")["items"]
    assert {each["kind"] for each in made} == {"Job", "Pod", "ControllerRevision"}
    assert "shop" not in json.dumps([each["metadata"] for each in made])


@pytest.mark.any_kubelet
def test_a_run_that_waits_only_for_an_approval_reads_as_suspended(ns):
    ns.apply(run("r", held("a"), {"name": "gate", "approval": {}}))
    assert health(ns.wait_node("r", "a", "Running")) == IN_PROGRESS
    ns.release("r", "a")
    assert health(ns.wait_node("r", "a", "Succeeded")) == ("InProgress", "Suspended")
    ns.dagrun("approve", "r", "gate")
    assert health(ns.succeeded("r")) == HEALTHY
