"""Calls of shared templates, computed fields and nodes without a Job, where the real API server matters."""

import json

import pytest

from e2e.harness import IMAGE, held, manifest, node, quota, run
from e2e.harness.steering import ask, failing, outcomes, tries


def template(name, *nodes, kind="DagTemplate", **spec):
    return manifest(kind, name, defaults={"image": IMAGE}, nodes=list(nodes), **spec)


@pytest.fixture
def shared_name(ns):
    yield ns.name
    ns.kubectl("delete", "clusterdagtemplate", ns.name, "--ignore-not-found")


@pytest.mark.any_kubelet
def test_a_run_waits_for_the_templates_that_it_calls_and_keeps_them_as_first_read(ns, shared_name):
    shared = f"cluster/{shared_name}"
    ns.apply(run("r", held("first"), {"name": "call", "dependsOn": ["first"], "from": shared}))
    assert ns.wait_run("r").status["message"] == f"waiting for ClusterDagTemplate {shared_name}"
    ns.apply(template(shared_name, {"name": "inner", "from": "local"}, kind="ClusterDagTemplate"))
    ns.wait_run("r", lambda seen: seen.status["message"] == "waiting for DagTemplate local")
    ns.apply(template("local", node("leaf")))
    ns.wait_node("r", "first", "Running")

    ns.kubectl("delete", "dagtemplate", "local")
    ns.patch("dagrun", "r", timeout="1h")
    ns.release("r", "first")
    assert list(ns.succeeded("r").phases) == ["first", "call", "call/inner", "call/inner/leaf"]
    assert ns.dagrun("submit", "--from", shared, "-o", "name").stdout.startswith(f"{shared_name}-")


def test_a_retry_with_refresh_takes_up_a_mended_template_and_keeps_what_has_succeeded(ns):
    ns.apply(template("steps", node("good"), failing("bad", "good")), run("r", {"name": "call", "from": "steps"}))
    assert ns.finished("r").status["primaryFailure"]["node"] == "call/bad"
    ns.apply(template("steps", node("good"), node("bad", "good", script="echo mended")))
    assert "amended from its templates" in ns.dagrun("retry", "r", "--refresh", "--wait").stdout
    ns.patch("dagrun", "r", retention="1d")
    assert ns.succeeded("r").condition("Accepted")["status"] == "True"
    assert tries(ns, "r") == {"call/good": [1], "call/bad": [1, 2]}

    ns.kubectl("delete", "dagtemplate", "steps")
    assert ask(ns, "r", "Retry", refresh=True)[0] == "RefreshFailed"


def test_computed_values_reach_the_container_as_text_and_a_script_file_as_it_was_saved(ns, tmp_path):
    words = ["$(DAGRUN_NODE)", "${{ 1 + 1 }}", "a b; $$"]
    (tmp_path / "show.sh").write_bytes(b'\xef\xbb\xbffor each; do echo "$each"; done\r\necho "$VERSION"\r\n')
    show = {
        "name": "show",
        "dependsOn": ["version"],
        "scriptFile": "show.sh",
        "inputs": {"VERSION": "nodes.version.text"},
    }
    show |= {"args": "${{ params.words + [run.namespace] }}", "retries": "${{ size(params.words) }}"}
    version = node("version", script="""echo '{ "v": 1.10 }' > "$DAGRUN_RESULT" """)
    spec = run("r", version, show, params={"words": words, "most": 2}, maxParallel="${{ params.most }}")
    (tmp_path / "run.json").write_text(json.dumps(spec))
    ns.dagrun("submit", tmp_path / "run.json", "--wait")
    assert ns.logs("r", "show").splitlines() == [*words, ns.name, '{ "v": 1.10 }']


@pytest.mark.any_kubelet
def test_runaway_recursion_fails_alone(ns):
    again = [{"name": name, "template": "again", "condition": "true"} for name in "ab"]
    ns.apply(
        run("deep", {"name": "top", "template": "again"}, templates={"again": {"nodes": again}}), run("r", node("a"))
    )
    failure = ns.finished("deep").status["primaryFailure"]
    assert (failure["reason"], "64 deep" in failure["message"]) == ("LimitExceeded", True)
    ns.succeeded("r")


@pytest.mark.any_kubelet
def test_approvals_and_waits_take_no_slot_and_a_rejection_fails_the_run(ns):
    nodes = [
        {"name": "pause", "wait": "1s"},
        {"name": "lapsing", "dependsOn": ["pause"], "approval": {"timeout": "1s", "default": False}},
        {"name": "gate", "dependsOn": ["lapsing"], "approval": {"message": "Deploy?"}},
    ]
    ns.apply(quota(suspend=True), run("r", *nodes, node("deploy", "gate")))
    asking = ns.wait_node("r", "gate", "Waiting")
    assert (asking.node("lapsing")["result"], asking.condition("Ready")["reason"]) == (False, "WaitingForApproval")
    assert "waiting for an approval of gate" in ns.dagrun("list").stdout
    assert "NodeNotWaiting" in ns.dagrun("approve", "r", "deploy", check=False).stderr
    ns.dagrun("reject", "r", "gate", "-m", "not on a Friday")
    ended = ns.finished("r")
    assert (outcomes(ended)["gate"], outcomes(ended)["deploy"]) == ("Failed/Rejected", "Skipped/UpstreamFailed")
    assert ended.status["primaryFailure"]["message"].endswith(": not on a Friday")


def test_the_dependents_of_a_service_that_dies_fail(ns):
    ns.apply(run("r", held("db", service=True), held("test", "db"), node("later", "test")))
    ns.wait_pod("r", "test")
    ns.release("r", "db", exit_code=4)
    ended = ns.finished("r")
    assert outcomes(ended) == {"db": "Failed/Error", "test": "Failed/ServiceFailed", "later": "Skipped/UpstreamFailed"}
    assert ended.status["primaryFailure"]["node"] == "db"
